#include "ops/array/boxes.h"

#include <absl/functional/function_ref.h>

#include <cstdint>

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

}  // namespace

Tensor copy_box(const Tensor& whole, const ir::Layout& box, const Dims& dims) {
  Tensor part(whole.dtype(), dims);
  visit_runs(box, [&](int64_t position, int64_t place, int64_t length) {
    copy_elements(whole, position, part, place, length);
  });
  return part;
}

Tensor among_zeros(const Tensor& part, const ir::Layout& box, const Dims& dims) {
  Tensor whole = Tensor::filled(part.dtype(), dims, 0);
  visit_runs(box, [&](int64_t position, int64_t place, int64_t length) {
    copy_elements(part, place, whole, position, length);
  });
  return whole;
}

}  // namespace tensormill::ops
