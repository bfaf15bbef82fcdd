#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include "base/denormals.h"
#include "base/error.h"
#include "compiler/codegen/cpu_compiler.h"
#include "compiler/codegen/kernel_case.h"
#include "devices/cpu/jit.h"

namespace tensormill::codegen {
namespace {

using enum DType;
using enum ir::Fn;
using ir::Fn;
using Id = KernelCase::Id;

// Every length of a partial vector of 16, and rows that reach each loop.
constexpr int64_t kWidths[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 32, 43, 64, 87, 151};

Tensor zeros(DType dtype, int64_t size) { return Tensor::filled(dtype, {size}, 0); }

// Every function on every pair of values. With `uniform`, the operands are scalars in each row.
KernelCase all_functions(DType dtype, bool uniform) {
  const Tensor values = extreme_values(dtype);
  const int64_t n = values.size();
  KernelCase test(uniform ? Dims{n, n, 1} : Dims{1, n, n});
  const Id x = test.load(values, {uniform ? Dims{0, 1, 0} : Dims{0, 0, 1}});
  const Id y = test.load(values, {uniform ? Dims{1, 0, 0} : Dims{0, 1, 0}});

  std::vector<Id> results;
  const auto add = [&](Fn fn, DType to, const std::vector<Id>& operands) {
    results.push_back(test.map(fn, to, operands));
  };
  const auto add_all = [&](std::initializer_list<Fn> fns) {
    for (const Fn fn : fns) add(fn, fn >= kEqual ? kBool : dtype, fn >= kAtan2 ? std::vector{x, y} : std::vector{x});
  };
  add_all({kCopy, kAdd, kMin, kLess});
  add(kSelect, dtype, {results.back(), y, x});
  for (const DType to : kDTypes) {
    if (!kHalfTypes.contains(dtype) || to == kFloat32) add(kCast, to, {x});
    if (size_of(to) == size_of(dtype)) add(kBitcast, to, {x});
  }
  if (!kHalfTypes.contains(dtype))
    add_all({kNeg, kAbs, kSub, kMul, kDiv, kRem, kPow, kMax, kEqual, kNotEqual, kLessEqual});
  if (!kFloatTypes.contains(dtype)) add_all({kNot, kAnd, kOr, kXor, kShiftLeft, kShiftRight});
  if (dtype == kFloat32 || dtype == kFloat64) {
    add_all({kFloor, kCeil, kRound, kSqrt, kExp, kExpm1, kLog, kLog1p, kTanh, kSigmoid, kErf, kSin, kCos, kTan});
    add_all({kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh});
  }
  for (const Id id : results) {
    const ir::Statement result = test.kernel().body[id];
    test.store(zeros(result.dtype, n * n), {uniform ? Dims{n, 1, 0} : Dims{0, n, 1}}, kCopy, id, ulps_for(result.fn));
  }
  return test;
}

class Codegen : public testing::TestWithParam<CpuTarget> {};

INSTANTIATE_TEST_SUITE_P(Targets, Codegen, testing::ValuesIn(test_targets()), [](const auto& info) {
  return std::to_string(info.index) + "_" + std::to_string(info.param.lanes) + "_lanes";
});

TEST_P(Codegen, EveryFunctionMatchesTheReference) {
  for (const DType dtype : kDTypes) {
    for (const bool uniform : {false, true}) all_functions(dtype, uniform).check(GetParam());
  }
}

TEST_P(Codegen, InlineFunctionsAreAccurate) {
  // Random bits reach every exponent, and the second half covers the range in which the functions bend.
  constexpr int64_t kSize = 20000;
  std::mt19937 random(1);
  const Tensor x(kFloat32, {kSize});
  for (int64_t i = 0; i < kSize; ++i) {
    const float spread = std::uniform_real_distribution<float>(-1, 1)(random);
    x.data<float>()[i] =
        i < kSize / 2 ? std::bit_cast<float>(static_cast<uint32_t>(random())) : spread * (i % 4 == 0 ? 110 : 4);
  }
  KernelCase test({kSize});
  const Id input = test.load(x, {{1}});
  for (const Fn fn : {kExp, kExpm1, kLog, kLog1p, kTanh, kSigmoid, kErf}) {
    test.store(zeros(kFloat32, kSize), {{1}}, kCopy, test.map(fn, kFloat32, {input}), ulps_for(fn));
  }
  test.check(GetParam());
}

TEST_P(Codegen, LogarithmTakesDenormalsForZeroWhenTheyAreFlushed) {
  KernelCase test({4});
  const Id x = test.load(converted<double>({1e-42, -1e-42, 0x1p-126, 0}, kFloat32), {{1}});
  test.store(zeros(kFloat32, 4), {{1}}, kCopy, test.map(kLog, kFloat32, {x}), 1);
  const FlushDenormals flush;
  test.check(GetParam());
}

TEST_P(Codegen, ProductsAndSumsRoundSeparately) {
  KernelCase test({19});
  const Id x = test.load(Tensor::filled(kFloat32, {19}, 1 + 0x1p-12), {{1}});
  const Id y = test.load(Tensor::filled(kFloat32, {1}, -1), {{0}});
  test.store(zeros(kFloat32, 19), {{1}}, kCopy, test.map(kAdd, kFloat32, {test.map(kMul, kFloat32, {x, x}), y}));
  test.check(GetParam());
}

TEST_P(Codegen, MovesElementsOfEverySizeAtEveryStride) {
  for (const DType dtype : {kBool, kInt8, kBFloat16, kFloat32, kInt64}) {
    for (const int64_t n : kWidths) {
      const Tensor x = random_integers(dtype, 6 * n, 0, dtype == kBool ? 1 : 100);
      KernelCase test({2, 3, n});
      const Id dense = test.load(x, {{3 * n, n, 1}});
      const Id reversed = test.load(x, {{-3 * n, -n, -1}, 6 * n - 1});
      const Id broadcast = test.load(x, {{1, 2, 0}});
      test.store(zeros(dtype, 6 * n), {{1, 2, 6}}, kCopy, dense);
      test.store(zeros(dtype, 6 * n), {{3 * n, n, 1}}, kCopy, reversed);
      test.store(zeros(dtype, 6 * n + 5), {{3 * n + 3, n + 1, 1}}, kCopy, broadcast);  // The gaps must survive.
      test.store(zeros(dtype, 3), {{0, 1, 0}}, kCopy, dense);
      test.check(GetParam());
    }
  }
}

TEST_P(Codegen, SmallStridesLeaveTheGapsAlone) {
  for (const DType dtype : {kInt8, kFloat32, kInt64}) {
    for (const int64_t stride : {-1, 2, 3, 4}) {
      for (const int64_t n : kWidths) {
        const int64_t span = (n - 1) * std::abs(stride) + 1;
        const int64_t first = stride < 0 ? span - 1 : 0;
        KernelCase test({1, n});
        const Id x = test.load(random_integers(dtype, span, 0, 50), {{0, stride}, first});
        for (const Fn fn : {kCopy, kAdd}) test.store(random_integers(dtype, span, 0, 50), {{0, stride}, first}, fn, x);
        test.check(GetParam());
      }
    }
  }
}

TEST_P(Codegen, UpdatesInPlace) {
  for (const int64_t n : kWidths) {
    const Tensor x = random_integers(kFloat64, n, 1, 100);
    KernelCase test({n});
    const Id value = test.load(x, {{1}});
    test.store(x, {{1}}, kCopy, test.map(kMul, kFloat64, {value, value}));
    test.check(GetParam());
  }
}

TEST_P(Codegen, LoadsBeforeItStores) {
  const Tensor x = Tensor::filled(kInt32, {1}, 1);
  KernelCase test({1});
  const Id old_value = test.load(x, {{1}});
  const Id new_value = test.load(Tensor::filled(kInt32, {1}, 2), {{0}});
  test.store(x, {{0}}, kCopy, new_value);
  test.store(zeros(kInt32, 1), {{1}}, kCopy, old_value);
  test.check(GetParam());
}

TEST_P(Codegen, CountsIndices) {
  for (const int64_t n : kWidths) {
    KernelCase test({2, n});
    for (const int64_t stride : {0, 1, -7}) {
      test.store(zeros(kInt64, 2 * n), {{n, 1}}, kCopy, test.index({{1LL << 40, stride}, -5}));
    }
    test.check(GetParam());
  }
}

TEST_P(Codegen, ReducesRowsAndColumns) {
  const std::pair<Fn, DType> reductions[] = {{kAdd, kFloat32}, {kAdd, kFloat64}, {kAdd, kInt8},    {kMul, kInt64},
                                             {kMul, kFloat32}, {kMin, kFloat64}, {kMax, kFloat32}, {kMin, kUInt16},
                                             {kMax, kInt32},   {kAnd, kBool},    {kOr, kBool},     {kMax, kFloat16}};
  for (const auto [fn, dtype] : reductions) {
    for (const int64_t n : kWidths) {
      // Values that a wrong identity would spoil, and that keep a product from overflowing.
      const int low = fn == kMax ? -99 : fn == kOr ? 0 : 1;
      const Tensor x = random_integers(dtype, 3 * n, low, fn == kMul ? 2 : fn == kOr ? 0 : low + 90);
      if (dtype == kBool) x.data<bool>()[2 * n - 1] ^= true;
      if (dtype == kFloat32 && fn == kMax) x.data<float>()[n + n / 2] = NAN;
      KernelCase test({3, n});
      const Id value = test.load(x, {{n, 1}});
      test.store(random_integers(dtype, 3, low, low), {{1, 0}}, fn, value);
      test.store(random_integers(dtype, n, low, low), {{0, 1}}, fn, value);
      test.check(GetParam());
    }
  }
}

TEST_P(Codegen, SumsSeveralThingsAtOnce) {
  for (const int64_t n : kWidths) {
    KernelCase test({3, n});
    const Id x = test.map(kCast, kFloat64, {test.load(random_integers(kFloat32, 3 * n, -99, 99), {{n, 1}})});
    const Id uniform = test.load(random_integers(kInt32, 3, 1, 9), {{1, 0}});
    test.store(zeros(kFloat64, 3), {{1, 0}}, kAdd, x);
    test.store(zeros(kFloat64, 1), {{0, 0}}, kAdd, test.map(kMul, kFloat64, {x, x}));
    test.store(zeros(kInt32, 3), {{1, 0}}, kAdd, uniform);
    test.check(GetParam());
  }
}

TEST_P(Codegen, GathersAndScattersInOrder) {
  for (const DType dtype : {kUInt8, kFloat32}) {
    for (const int64_t n : kWidths) {
      const Tensor table = random_integers(dtype, n + 2, 0, 100);
      KernelCase test({4, n});
      const Id each = test.load(random_integers(kInt64, 4 * n, 1000000, 1000002), {{n, 1}});
      const Id per_row = test.load(random_integers(kInt64, 4, 0, 2), {{1, 0}});
      // A lane that does not exist has no offset to make up for this base.
      const Id gathered = test.load(table, {{0, 1}, -1000000, each});
      const Id sliced = test.load(table, {{0, 1}, 0, per_row});
      test.store(zeros(dtype, 3), {{0, 0}, -1000000, each}, kCopy, sliced);
      test.store(zeros(dtype, n + 2), {{0, 1}, -1000000, each}, kAdd, sliced);
      test.store(zeros(dtype, n + 2), {{0, 1}, 0, per_row}, kAdd, gathered);
      test.store(zeros(dtype, 3), {{0, 0}, 0, per_row}, kAdd, gathered);
      test.store(zeros(dtype, 2 * n + 2), {{1, 2}}, kMax, gathered);
      test.check(GetParam());
    }
  }
}

// Exact functions only, in any mixture of dtypes and strides: this is about what the back end makes of them together.
KernelCase random_kernel(int seed) {
  std::mt19937 random(seed);
  const auto pick = [&](const auto& choices) { return std::data(choices)[random() % std::size(choices)]; };
  const int64_t n = pick(kWidths);
  const auto position = [&] { return KernelCase::Position{{pick(Dims{0, 1, n}), pick(Dims{0, 1, 1, 1, 2})}}; };
  KernelCase test({2, n});
  const auto dtype = [&](Id id) { return test.kernel().body[id].dtype; };

  std::vector<Id> values{test.index(position())};
  for (int i = 0; i < 3; ++i) values.push_back(test.load(random_integers(pick(kDTypes), 3 * n, -3, 9 + i), position()));
  const auto value_as = [&](DType to) { return test.map(kCast, to, {pick(values)}); };
  for (int i = 0; i < 8; ++i) {
    const Id x = pick(values);
    const Id y = value_as(dtype(x));
    const Fn fn = pick(std::array{kAdd, kSub, kMul, kDiv, kMin, kMax, kLess, kEqual, kSelect});
    values.push_back(fn == kSelect ? test.map(fn, dtype(x), {value_as(kBool), x, y})
                                   : test.map(fn, fn >= kEqual ? kBool : dtype(x), {x, y}));
  }
  for (const Id id : std::span(values).last(3)) {
    const Fn fn = kFloatTypes.contains(dtype(id)) ? kCopy : pick(std::array{kCopy, kAdd, kMul, kMin, kMax, kAnd, kOr});
    test.store(random_integers(dtype(id), 3 * n, 0, 3), position(), fn, id);
  }
  return test;
}

TEST_P(Codegen, RandomKernelsMatchTheReference) {
  for (int seed = 0; seed < 25; ++seed) random_kernel(seed).check(GetParam());
}

// A thread reuses LLVM's passes from one kernel to the next.
TEST(CpuCompiler, CodeDoesNotDependOnEarlierKernels) {
  const KernelCase test = all_functions(kFloat16, false);
  const std::string first = compile_object(test.kernel(), host_target());
  compile_object(all_functions(kFloat32, true).kernel(), host_target());
  EXPECT_EQ(compile_object(test.kernel(), host_target()), first);
}

#ifdef __x86_64__
// The host may be unable to run this code, but it can check that the code exists and links.
TEST(CpuCompiler, CompilesForAvx512) {
  const CpuTarget target{.name = "x86-64-v4", .register_bytes = 64, .lanes = 16, .masks = Masks::kAll};
  for (const DType dtype : {kBool, kFloat32, kFloat64}) {
    const std::string object = compile_object(all_functions(dtype, false).kernel(), target);
    EXPECT_NE(cpu::load_objects(std::array{object})[0], nullptr);
  }
}
#endif

TEST(CpuCompiler, RejectsMalformedKernels) {
  const auto compile = [](DType loaded, Fn fn, DType dtype, const std::vector<Id>& operands) {
    KernelCase test({1});
    test.load(Tensor(loaded, {1}), {{1}});
    test.map(fn, dtype, operands);
    compile_object(test.kernel(), host_target());
  };
  EXPECT_NO_THROW(compile(kInt32, kAdd, kInt32, {0, 0}));
  EXPECT_THROW(compile(kInt32, kAdd, kInt32, {0}), Error);
  EXPECT_THROW(compile(kInt32, kAdd, kInt32, {0, 7}), Error);
  EXPECT_THROW(compile(kInt32, kAdd, kInt64, {0, 0}), Error);
  EXPECT_THROW(compile(kInt32, kExp, kInt32, {0}), Error);
  EXPECT_THROW(compile(kInt32, kBitcast, kInt64, {0}), Error);
  EXPECT_THROW(compile(kComplex64, kNeg, kComplex64, {0}), Error);
}

}  // namespace
}  // namespace tensormill::codegen
