// Ops that leave a tensor's bits as they are, and read them as another dtype or inspect them.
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

void define_ops(OpRegistry& registry) {
  registry.op("Bitcast")
      .input("input: T")
      .output("output: type")
      .attr("T", kNumberTypes)
      .attr("type", kNumberTypes)
      .shape(bitcast_shape)
      .lower(lower_bitcast)
      .no_gradient();

  registry.op("CheckNumerics")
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
        return apply("CheckNumerics", {op.grad()}, {{"message", message + op.attr<std::string>("message")}});
      });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
