// Special functions. Those that iterate until they converge are kernels, on Eigen's, in double precision.
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "base/thread_pool.h"
#include "ops/array/rows.h"
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

namespace eigen = Eigen::numext;

using Arguments = std::array<double, 3>;
using Function = double (*)(const Arguments&);

// Beyond this, Eigen's series for the incomplete gamma function runs out of iterations near x = a.
constexpr double kLargeShape = 2e4;

// The power series of the lower function, for 0 < x < max(a, 1). Eigen's spends a third of its time on a derivative
// that it then drops.
double incomplete_gamma_series(double a, double x) {
  double sum = 1;
  double term = 1;
  for (int k = 1; term > 0x1p-53 * sum; ++k) {
    term *= x / (a + k);
    sum += term;
  }
  return sum * std::exp(a * std::log(x) - x - eigen::lgamma(a + 1));
}

// The lower or upper regularised incomplete gamma function. For a large `a` it is Temme's uniform expansion.
double incomplete_gamma(double a, double x, bool is_upper) {
  if (!is_upper && a > 0 && a <= kLargeShape && x > 0 && x < std::max(a, 1.0)) return incomplete_gamma_series(a, x);
  const double mu = (x - a) / a;
  if (!(a > kLargeShape && std::abs(mu) < 0.3)) return is_upper ? eigen::igammac(a, x) : eigen::igamma(a, x);
  double half_square = 0;  // mu - log1p(mu), without the cancellation.
  for (int power = 32; power >= 2; --power) half_square = 1.0 / power - mu * half_square;
  const double eta = mu * std::sqrt(2 * half_square);
  const double c0 = -1.0 / 3 + eta * (1.0 / 12 + eta * (-2.0 / 135 + eta * (1.0 / 864 + eta / 2835)));
  const double c1 = -1.0 / 540 - eta / 288;
  const double rest = std::exp(-a * eta * eta / 2) / std::sqrt(2 * std::numbers::pi * a) * (c0 + c1 / a);
  const double sign = is_upper ? 1 : -1;
  return std::erfc(sign * eta * std::sqrt(a / 2)) / 2 + sign * rest;
}

double incomplete_gamma_by_a(double a, double x) {
  if (!(a > kLargeShape)) return eigen::igamma_der_a(a, x);
  const double step = std::max(1e-4 * std::sqrt(a), 1e-15 * a);
  const bool is_upper = x > a;  // The smaller of the two keeps its digits.
  const double rise = incomplete_gamma(a + step, x, is_upper) - incomplete_gamma(a - step, x, is_upper);
  return (is_upper ? -rise : rise) / ((a + step) - (a - step));
}

Tensor evaluate(KernelContext& op, Function function) {
  constexpr int64_t kTask = 1024;
  const Tensor result(DType::kFloat64, op.output_shape(0).dims());
  std::vector<Tensor> inputs;
  std::vector<std::vector<int64_t>> positions;
  for (const Tensor& input : op.inputs()) {
    inputs.push_back(converted(input, DType::kFloat64));
    positions.push_back(broadcast_positions(input.dims(), result.dims()));
  }
  parallel_for((result.size() + kTask - 1) / kTask, [&](int64_t task) {
    for (int64_t i = task * kTask; i < std::min(result.size(), (task + 1) * kTask); ++i) {
      Arguments arguments{};
      for (size_t j = 0; j < inputs.size(); ++j) arguments[j] = inputs[j].data<double>()[positions[j][i]];
      result.data<double>()[i] = function(arguments);
    }
  });
  return converted(result, op.input(0).dtype());
}

// Takes the reflection formula below one half, and then steps up to where the asymptotic series is accurate.
Value digamma(const Value& given) {
  constexpr int kSteps = 10;
  const Value x = cast(given, DType::kFloat64);
  const Value reflects = x < 0.5;
  Value y = select(reflects, 1 - x, x);
  Value correction = select(reflects, std::numbers::pi / map(Fn::kTan, std::numbers::pi * (x - map(Fn::kRound, x))), 0);
  for (int step = 0; step < kSteps; ++step, y = y + 1) correction = correction + 1 / y;
  const Value z = 1 / (y * y);
  Value series = full_like(z, 0);
  for (const double term : {1. / 12, -691. / 32760, 1. / 132, -1. / 240, 1. / 252, -1. / 120, 1. / 12}) {
    series = (series + term) * z;
  }
  return cast(select((x <= 0) & equal(x, floor(x)), NAN, log(y) - 0.5 / y - series - correction), given.dtype());
}

// Hurwitz's series takes a term for each unit that it starts below zero.
double series_start(double q) {
  constexpr double kLowest = -1e5;
  if (q < kLowest && q != std::floor(q)) throw invalid_argument("The argument {} is below the limit, {}", q, kLowest);
  return q;
}

// Near zero, one step of Newton's method brings back the digits that 1 - x loses.
double inverse_erf(double x) {
  const double y = std::copysign(eigen::ndtri((1 - std::abs(x)) / 2) / std::numbers::sqrt2, x);
  return std::abs(x) < 0.5 ? y - (std::erf(y) - x) * std::exp(y * y) * std::sqrt(std::numbers::pi) / 2 : y;
}

Output log_gamma(Output x) { return apply("Lgamma", {x}); }

Output igamma_by_a(Backprop& op) { return op.grad() * apply("IgammaGradA", {op.input(0), op.input(1)}); }

Output igamma_by_x(Backprop& op) {
  const Output a = op.input(0);
  const Output x = op.input(1);
  return op.grad() * apply("Exp", {apply("Xlogy", {a - 1, x}) - x - log_gamma(a)});
}

Output betainc_by_x(Backprop& op) {
  const Output a = op.input(0);
  const Output b = op.input(1);
  const Output x = op.input(2);
  const Output log_beta = log_gamma(a) + log_gamma(b) - log_gamma(a + b);
  return op.grad() * apply("Exp", {apply("Xlogy", {a - 1, x}) + apply("Xlogy", {b - 1, 1 - x}) - log_beta});
}

Output bessel_i1e_gradient(Backprop& op) {
  const Output x = op.input(0);
  const Output is_zero = apply_binary("Less", apply("Abs", {x}), 1e-20);
  const Output slope = apply("BesselI0e", {x}) - op.output() * (apply("Sign", {x}) + 1 / where(is_zero, 1, x));
  return op.grad() * where(is_zero, 0.5, slope);
}

void define_ops(OpRegistry& registry) {
  registry.op("Digamma")
      .input("x: T")
      .output("y: T")
      .attr("T", kFloatTypes)
      .shape(same_as_input)
      .lower(formula(digamma))
      .gradient([](Backprop& op) { return op.grad() * apply_binary("Polygamma", 1, op.input(0)); });

  const auto special = [&](const char* name, std::initializer_list<std::string> inputs, const std::string& output,
                           Function function) -> OpDef& {
    OpDef& definition = registry.op(name);
    for (const std::string& input : inputs) definition.input(input + ": T");
    return definition.output(output + ": T")
        .attr("T", kFloatTypes)
        .shape([](const Inference& op) {
          Shape shape = Shape::scalar();
          for (const Shape& input : op.inputs()) shape = broadcast(shape, input);
          return shape;
        })
        .kernel([function](KernelContext& op) { return evaluate(op, function); });
  };

  special("Igamma", {"a", "x"}, "z", [](const Arguments& v) {
    return incomplete_gamma(v[0], v[1], false);
  }).gradient(broadcast_partials({igamma_by_a, igamma_by_x}));
  special("Igammac", {"a", "x"}, "z", [](const Arguments& v) { return incomplete_gamma(v[0], v[1], true); })
      .gradient(broadcast_partials({
          [](Backprop& op) { return -igamma_by_a(op); },
          [](Backprop& op) { return -igamma_by_x(op); },
      }));
  special("IgammaGradA", {"a", "x"}, "z", [](const Arguments& v) { return incomplete_gamma_by_a(v[0], v[1]); });
  special("RandomGammaGrad", {"alpha", "sample"}, "output",
          [](const Arguments& v) { return eigen::gamma_sample_der_alpha(v[0], v[1]); });

  special("Betainc", {"a", "b", "x"}, "z", [](const Arguments& v) {
    return eigen::betainc(v[0], v[1], v[2]);
  }).gradient(broadcast_partials({nullptr, nullptr, betainc_by_x}));

  const Partial zeta_by_q = [](Backprop& op) {
    return -op.input(0) * op.grad() * apply("Zeta", {op.input(0) + 1, op.input(1)});
  };
  special("Zeta", {"x", "q"}, "z", [](const Arguments& v) {
    return eigen::zeta(v[0], series_start(v[1]));
  }).gradient(broadcast_partials({nullptr, zeta_by_q}));

  const Partial polygamma_by_x = [](Backprop& op) {
    return op.grad() * apply("Polygamma", {op.input(0) + 1, op.input(1)});
  };
  special("Polygamma", {"a", "x"}, "z", [](const Arguments& v) {
    return eigen::polygamma(v[0], series_start(v[1]));
  }).gradient(broadcast_partials({nullptr, polygamma_by_x}));

  special("BesselI0e", {"x"}, "y", [](const Arguments& v) {
    return eigen::bessel_i0e(v[0]);
  }).gradient([](Backprop& op) {
    return op.grad() * (apply("BesselI1e", {op.input(0)}) - apply("Sign", {op.input(0)}) * op.output());
  });
  special("BesselI1e", {"x"}, "y", [](const Arguments& v) {
    return eigen::bessel_i1e(v[0]);
  }).gradient(bessel_i1e_gradient);

  special("Ndtri", {"x"}, "y", [](const Arguments& v) { return eigen::ndtri(v[0]); }).gradient([](Backprop& op) {
    return op.grad() * std::sqrt(2 * std::numbers::pi) * apply("Exp", {op.output() * op.output() / 2});
  });
  special("Erfinv", {"x"}, "y", [](const Arguments& v) { return inverse_erf(v[0]); }).gradient([](Backprop& op) {
    return op.grad() * (std::sqrt(std::numbers::pi) / 2) * apply("Exp", {op.output() * op.output()});
  });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
