// Distributions with a parameter for each element, sampled by rejection.
#include "base/thread_pool.h"
#include "ops/array/extents.h"
#include "ops/array/rows.h"
#include "ops/math/elementwise.h"
#include "ops/random/sampling.h"

namespace tensormill::ops {
namespace {

// Uniform and normal numbers from one stream. Each block gives two of one kind, and as in TensorFlow the second is used
// first.
class Draws {
 public:
  explicit Draws(RandomState<uint64_t> state) : words_(state) {}

  double uniform() {
    if (uniforms_.empty()) uniforms_ = {next_fraction<double>(words_), next_fraction<double>(words_)};
    return take(uniforms_);
  }

  double normal() {
    if (normals_.empty()) {
      const auto radial = next_fraction<double>(words_);
      const auto [first, second] = box_muller(radial, next_fraction<double>(words_));
      normals_ = {first, second};
    }
    return take(normals_);
  }

 private:
  using Pair = absl::InlinedVector<double, 2>;

  static double take(Pair& pair) {
    const double number = pair.back();
    pair.pop_back();
    return number;
  }

  WordStream words_;
  Pair uniforms_;
  Pair normals_;
};

// Marsaglia and Tsang, "A simple method for generating gamma variables".
double draw_gamma(double alpha, Draws& draws) {
  if (!(alpha > 0 && alpha < kInfinity)) return alpha < 0 ? NAN : alpha;
  if (alpha == 1) return -std::log1p(-draws.uniform());
  const double d = (alpha < 1 ? alpha + 1 : alpha) - 1.0 / 3;
  while (true) {
    const double x = draws.normal();
    const double root = 1 + x / std::sqrt(9 * d);
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = draws.uniform();
    const bool is_squeezed_in = u < 1 - 0.0331 * (x * x) * (x * x);  // Most are, and need no logarithm.
    if (!is_squeezed_in && std::log(u) >= x * x / 2 + d * (1 - v + std::log(v))) continue;
    return alpha < 1 ? d * v * std::pow(draws.uniform(), 1 / alpha) : d * v;
  }
}

// Counts arrivals at low rates. At others, Hörmann's "The transformed rejection method for generating Poisson random
// variables".
double draw_poisson(double rate, Draws& draws) {
  if (!(rate >= 0 && rate < kInfinity)) return rate < 0 ? NAN : rate;
  if (rate < 10) {
    int count = 0;
    for (double left = draws.uniform() * std::exp(rate); left > 1; left *= draws.uniform()) ++count;
    return count;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  while (true) {
    const double u = draws.uniform() - 0.5;
    const double v = draws.uniform();
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    int sign = 0;
    if (std::log(height) <= k * std::log(rate) - rate - lgamma_r(k + 1, &sign)) return k;
  }
}

// Each number has a stretch of the stream to itself. Those of one parameter are neighbours there.
OpDef::Kernel sampler(double (*draw)(double parameter, Draws& draws), const char* dtype_attr) {
  return [=](KernelContext& op) {
    constexpr int64_t kTask = 1024;
    const Tensor parameters = converted(op.input(1), DType::kFloat64);
    const Tensor result(DType::kFloat64, op.output_shape(0).dims());
    const RandomState<uint64_t> start = op.reserve_random(blocks_reserved_for(result.size()));
    parallel_for((result.size() + kTask - 1) / kTask, [&](int64_t task) {
      for (int64_t i = task * kTask; i < std::min(result.size(), (task + 1) * kTask); ++i) {
        const int64_t parameter = i % parameters.size();
        const int64_t place = parameter * (result.size() / parameters.size()) + i / parameters.size();
        Draws draws({start.seed, start.seed2, start.position + blocks_reserved_for(place)});
        result.data<double>()[i] = draw(parameters.data<double>()[parameter], draws);
      }
    });
    return converted(result, op.attr<DType>(dtype_attr));
  };
}

Shape samples_shape(const Inference& op) { return joined({op.shape_value(0), op.input(1)}); }

void define_ops(OpRegistry& registry) {
  seeded_op(registry, "RandomGamma")
      .known_input("shape: S")
      .input("alpha: T")
      .output("output: T")
      .attr("S", kIndexTypes)
      .attr("T", kFloatTypes)
      .shape(samples_shape)
      .kernel(sampler(draw_gamma, "T"))
      .gradient([](Backprop& op) {
        const Output slope = apply("RandomGammaGrad", {op.input(1), op.output()});
        return std::vector{Output(), sum_over_broadcast(op.grad() * slope, op.input(1))};
      });

  random_op(registry, "RandomPoisson")
      .known_input("shape: S")
      .input("rate: dtype")
      .output("output: dtype")
      .attr("S", kIndexTypes)
      .attr("dtype", kFloatTypes)
      .shape(samples_shape)
      .kernel(sampler(draw_poisson, "dtype"));

  random_op(registry, "RandomPoissonV2")
      .known_input("shape: S")
      .input("rate: R")
      .output("output: dtype")
      .attr("S", kIndexTypes)
      .attr("R", kFloatTypes | kIndexTypes, DType::kFloat64)
      .attr("dtype", kFloatTypes | kIndexTypes, DType::kInt64)
      .shape(samples_shape)
      .kernel(sampler(draw_poisson, "dtype"));
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
