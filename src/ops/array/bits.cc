// Ops that read a tensor's bits as another dtype, pack or count them, or inspect them.
#include <limits>

#include "ops/array/extents.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

// A narrower dtype adds an axis at the back, and a wider one takes it away.
Shape bitcast_shape(const Inference& op) {
  const auto from = static_cast<int64_t>(size_of(op.attr<DType>("T")));
  const auto to = static_cast<int64_t>(size_of(op.attr<DType>("type")));
  const Shape& input = op.input(0);
  if (from == to || !input.has_rank()) return input;
  if (from > to) return with_axis(input, -1, from / to);
  merge(input.with_rank_at_least(1)[-1], to / from);
  return leading(input, input.rank() - 1);
}

DType unsigned_like(DType dtype) {
  for (const DType word : {DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64}) {
    if (size_of(word) == size_of(dtype)) return word;
  }
  throw unimplemented("Bitcast cannot split or join {} elements", to_string(dtype));
}

// The parts of a word are in little-endian order, as on every supported machine.
Value lower_bitcast(Lowering& op) {
  const Value& x = op.input(0);
  const DType dtype = op.attr<DType>("type");
  const auto from = static_cast<int64_t>(size_of(x.dtype()));
  const auto to = static_cast<int64_t>(size_of(dtype));
  if (from == to) return bitcast(x, dtype);

  const DType word = unsigned_like(from > to ? x.dtype() : dtype);
  const int64_t part = std::min(from, to);
  const Value shifts = cast(iota(op.builder(), {std::max(from, to) / part}, 0) * (8 * part), word);
  const Value bits = cast(bitcast(x, unsigned_like(x.dtype())), word);
  const Value result = from > to ? reshape(bits, with_axis(x.dims(), -1, 1).dims()) >> shifts
                                 : reduce(Fn::kOr, bits << shifts, {x.rank() - 1});
  return bitcast(cast(result, unsigned_like(dtype)), dtype);
}

// The first of each eight elements gives the highest bit.
Value lower_bitpack(Lowering& op) {
  const auto numeric = [](const Value& x) { return x.dtype() == DType::kBool ? cast(x, DType::kUInt8) : x; };
  const Value bits = cast(numeric(op.input(0)) > numeric(op.input(1)), DType::kUInt8);
  const Value shifts = cast(7 - iota(op.builder(), {8}, 0), DType::kUInt8);
  return reshape(reduce(Fn::kOr, reshape(bits, {bits.size() / 8, 8}) << shifts, {1}), op.output_dims());
}

// Neighbouring counts are added in fields of twice the width, until one multiplication can sum the bytes.
Value lower_population_count(Lowering& op) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  Value x = cast(bitcast(op.input(0), unsigned_like(op.input(0).dtype())), DType::kUInt64);
  for (const auto& [width, mask] : {std::pair{1, kOnes * 0x55}, {2, kOnes * 0x33}, {4, kOnes * 0x0F}}) {
    x = (x & mask) + ((x >> width) & mask);
  }
  return cast((x * kOnes) >> 56, DType::kUInt8);
}

void define_ops(OpRegistry& registry) {
  registry.op("Bitcast")
      .input("input: T")
      .output("output: type")
      .attr("T", kNumberTypes)
      .attr("type", kNumberTypes)
      .shape(bitcast_shape)
      .lower(lower_bitcast)
      .no_gradient();

  registry.op("CompareAndBitpack")
      .input("input: T")
      .input("threshold: T")
      .output("output: uint8")
      .attr("T", kRealTypes | DTypeSet{DType::kBool})
      .shape([](const Inference& op) -> Shape {
        op.input(1).with_rank(0);
        Shape input = op.input(0).with_rank_at_least(1);
        if (input[-1] == kUnknown) return input;
        if (input[-1] % 8 != 0) throw invalid_argument("The last axis of {} must be a multiple of 8", to_string(input));
        return with_axis(leading(input, input.rank() - 1), -1, input[-1] / 8);
      })
      .lower(lower_bitpack)
      .no_gradient();

  registry.op("PopulationCount")
      .input("x: T")
      .output("y: uint8")
      .attr("T", kIntegerTypes)
      .shape(same_as_input)
      .lower(lower_population_count)
      .no_gradient();

  for (const char* name : {"CheckNumerics", "CheckNumericsV2"}) {
    registry.op(name)
        .input("tensor: T")
        .output("output: T")
        .attr("T", kFloatTypes)
        .attr("message: string")
        .shape(same_as_input)
        .lower([](Lowering& op) {
          const Value& x = op.input(0);
          const auto& message = op.attr<std::string>("message");
          check(equal(x, x), message + " : Tensor had NaN values");
          check(not_equal(abs(x), std::numeric_limits<double>::infinity()), message + " : Tensor had Inf values");
          return x;
        })
        .gradient([](Backprop& op) {
          const std::string message = "Not a number (NaN) or infinity (Inf) values detected in gradient. ";
          return apply(op.node().type(), {op.grad()}, {{"message", message + op.attr<std::string>("message")}});
        });
  }
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
