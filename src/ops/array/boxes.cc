#include "ops/array/boxes.h"

#include <absl/functional/function_ref.h>

#include <array>
#include <cstdint>

#include "runtime/device_formula.h"

namespace tensormill::ops {
namespace {

// Takes the position of a run of neighbouring elements, its place in the sequence, and its length.
using RunVisitor = absl::FunctionRef<void(int64_t position, int64_t place, int64_t length)>;

void visit_runs(const ir::Layout& box, RunVisitor visit) {
  if (box.size() == 0) return;
  ir::Layout starts = box.collapsed();
  int64_t length = 1;
  if (starts.rank() > 0 && starts.strides.back() == 1) {
    length = starts.extents.back();
    starts.extents.pop_back();
    starts.strides.pop_back();
  }
  int64_t place = 0;
  for (const int64_t position : starts.positions()) visit(position, length * place++, length);
}

using Move = absl::FunctionRef<ir::Value(const ir::Value& source, const ir::Layout& box, const ir::Value& offset)>;

// The box goes to the start of the array and its place becomes an input, so that one program serves every place.
Tensor move_on_device(KernelContext& op, const char* name, const Tensor& source, const ir::Layout& box,
                      const Dims& dims, Move move) {
  ir::Layout first = box.collapsed();
  const int64_t offset = first.lowest();
  first.base -= offset;
  return compute_on_device(op, name + to_string(first), std::array{source, Tensor::scalar(offset)}, dims,
                           source.dtype(),
                           [&](std::span<const ir::Value> inputs) { return move(inputs[0], first, inputs[1]); });
}

}  // namespace

Tensor copy_box(KernelContext& op, const Tensor& whole, const ir::Layout& box, const Dims& dims) {
  if (whole.memory() != nullptr && box.size() > 0) return move_on_device(op, "read", whole, box, dims, ir::read);
  Tensor part(whole.dtype(), dims);
  visit_runs(box, [&](int64_t position, int64_t place, int64_t length) {
    copy_elements(whole, position, part, place, length);
  });
  return part;
}

Tensor among_zeros(KernelContext& op, const Tensor& part, const ir::Layout& box, const Dims& dims) {
  if (part.memory() != nullptr && box.size() > 0) {
    return move_on_device(op, "write", part, box, dims, [&](const auto& x, const auto& first, const auto& offset) {
      return write(ir::Fn::kCopy, full(x.builder(), x.dtype(), dims, 0), reshape(x, first.extents), first, offset);
    });
  }
  Tensor whole = Tensor::filled(part.dtype(), dims, 0);
  visit_runs(box, [&](int64_t position, int64_t place, int64_t length) {
    copy_elements(part, place, whole, position, length);
  });
  return whole;
}

}  // namespace tensormill::ops
