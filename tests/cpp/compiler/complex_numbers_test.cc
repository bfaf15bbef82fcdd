// A program that is split into real arithmetic gives what the evaluator gives on complex numbers.
#include "compiler/complex_numbers.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <functional>
#include <random>

#include "compiler/builder.h"
#include "compiler/evaluator.h"
#include "devices/interpreter.h"

namespace tensormill::ir {
namespace {

using Formula = std::function<Value(const Value& x, const Value& y)>;

Tensor as_reals(const Tensor& x) {
  if (x.dtype() != DType::kComplex128) return apply(Fn::kCast, DType::kFloat64, {&x, 1});
  const Tensor pairs(DType::kFloat64, {2 * x.size()});
  std::memcpy(pairs.data(), x.data(), x.bytes());
  return pairs;
}

Program program_of(const Formula& formula, const Dims& dims) {
  Builder builder;
  const Value x = builder.input(DType::kComplex128, dims);
  const std::array outputs{formula(x, builder.input(DType::kComplex128, dims))};
  return std::move(builder).finish(outputs);
}

void expect_same(const Formula& formula, const Dims& dims) {
  std::mt19937 random(1);
  const std::array inputs{Tensor(DType::kComplex128, dims), Tensor(DType::kComplex128, dims)};
  for (const Tensor& input : inputs) {
    for (auto& z : input.elements<std::complex<double>>()) z = std::polar(0.1 + random() % 30 / 10.0, 1.0 * random());
  }
  const Program program = program_of(formula, dims);
  const Program split = split_complex_numbers(program).value_or(program);
  ASSERT_TRUE(is_compilable(split)) << to_string(program);
  const Tensor expected = as_reals(evaluate(program, inputs).front());
  const Tensor actual = as_reals(evaluate(split, std::array{as_reals(inputs[0]), as_reals(inputs[1])}).front());
  ASSERT_EQ(actual.size(), expected.size());
  for (int64_t i = 0; i < actual.size(); ++i)
    EXPECT_NEAR(actual.number(i), expected.number(i), 1e-9) << to_string(split);
}

TEST(ComplexNumbers, SplitProgramsAgreeWithTheEvaluator) {
  const auto first_rows = [](const Value& x) { return full(x.builder(), DType::kInt64, {x.dim(0)}, 0); };
  const std::vector<Formula> formulas{
      [](const Value& x, const Value& y) { return -x * y + 2 - x / y; },
      [](const Value& x, const Value& y) { return exp(x) + log(y); },
      [](const Value& x, const Value& y) { return select(real_part(x) < imaginary_part(y), x, y); },
      [](const Value& x, const Value& y) { return equal(x, y) | not_equal(x, x); },
      [](const Value& x, const Value& y) { return make_complex(imaginary_part(x * y), real_part(y)) * x; },
      [](const Value& x, const Value& y) { return transpose(imaginary_part(x + y), {1, 0}); },
      [](const Value& x, const Value& y) { return sum(transpose(x * y, {1, 0}), {0}); },
      [](const Value& x, const Value& y) { return pad(concat(std::array{x, x * y}, 1), {1, 0}, {0, 2}, 3); },
      [&](const Value& x, const Value& y) { return scatter(Fn::kAdd, x, first_rows(x), gather(y, first_rows(x), 0)); },
      [&](const Value& x, const Value& y) {
        return scatter(Fn::kCopy, -x, first_rows(x), gather(-y, first_rows(x), 0));
      },
  };
  for (const Formula& formula : formulas) {
    for (const Dims& dims : {Dims{1, 1}, Dims{3, 4}}) expect_same(formula, dims);
  }
}

TEST(ComplexNumbers, OtherFunctionsAreLeftToTheEvaluator) {
  EXPECT_FALSE(split_complex_numbers(program_of([](const Value& x, const Value& y) { return pow(x, y); }, {3})));
}

TEST(ComplexNumbers, TheMagnitudeNeitherOverflowsNorVanishes) {
  Builder builder;
  const auto magnitude = [&](double x, double y) {
    return builder.evaluate(hypot(full(builder, DType::kFloat64, {}, x), full(builder, DType::kFloat64, {}, y)))
        .number();
  };
  EXPECT_DOUBLE_EQ(magnitude(3e300, -4e300), 5e300);
  EXPECT_DOUBLE_EQ(magnitude(3e-300, 4e-300), 5e-300);
  EXPECT_EQ(magnitude(0, 0), 0);
  EXPECT_EQ(magnitude(NAN, -HUGE_VAL), HUGE_VAL);
}

}  // namespace
}  // namespace tensormill::ir
