#include "ops/queue/padding.h"

#include <algorithm>

#include "base/error.h"

namespace tensormill::ops {
namespace {

Dims padded_dims(const Dims& row_shape, std::span<const Tensor> rows) {
  Dims dims = row_shape;
  for (int64_t& extent : dims) extent = std::max<int64_t>(extent, 0);
  for (const Tensor& row : rows) {
    if (row.rank() != std::ssize(dims))
      throw invalid_argument("Cannot pad an element of shape {} to {}", to_string(row.dims()),
                             to_string(Shape(row_shape)));
    for (int axis = 0; axis < row.rank(); ++axis) {
      if (row_shape[axis] != kUnknown && row.dims()[axis] > row_shape[axis]) {
        throw data_loss("Attempted to pad to a smaller size than the input element: {} to {}", to_string(row.dims()),
                        to_string(Shape(row_shape)));
      }
      dims[axis] = std::max(dims[axis], row.dims()[axis]);
    }
  }
  return dims;
}

Tensor filled_with(const Tensor& scalar, Dims dims) {
  Tensor tensor(scalar.dtype(), std::move(dims));
  if (tensor.size() > 0) copy_elements(scalar, 0, tensor, 0, 1);
  for (int64_t done = 1; done < tensor.size(); done *= 2)
    copy_elements(tensor, 0, tensor, done, std::min(done, tensor.size() - done));
  return tensor;
}

// Copies `row` into the corner of a block of `dims` that starts at `start`, in the longest runs that both share.
void place(const Tensor& row, const Dims& dims, const Tensor& batch, int64_t start) {
  int outer_axes = row.rank();
  int64_t run = 1;
  while (outer_axes > 0) {
    run *= row.dims()[--outer_axes];
    if (row.dims()[outer_axes] != dims[outer_axes]) break;
  }
  const Dims strides = row_major_strides(dims);
  for (int64_t from = 0; from < row.size(); from += run) {
    int64_t to = start;
    for (int64_t axis = outer_axes - 1, rest = from / run; axis >= 0; rest /= row.dims()[axis--])
      to += rest % row.dims()[axis] * strides[axis];
    copy_elements(row, from, batch, to, run);
  }
}

}  // namespace

Tensor stack_padded(DType dtype, const Dims& row_shape, std::span<const Tensor> rows, const Tensor& padding) {
  const Dims dims = padded_dims(row_shape, rows);
  Dims batch_dims = dims;
  batch_dims.insert(batch_dims.begin(), std::ssize(rows));
  const bool is_full = std::ranges::all_of(rows, [&](const Tensor& row) { return row.dims() == dims; });
  Tensor batch =
      is_full ? Tensor(dtype, batch_dims) : filled_with(padding ? padding : Tensor::filled(dtype, {}, 0), batch_dims);
  const int64_t row_size = element_count(dims);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i].dtype() != dtype)
      throw invalid_argument("Cannot batch {} with {}", to_string(rows[i].dtype()), to_string(dtype));
    is_full ? copy_elements(rows[i], 0, batch, i * row_size, row_size) : place(rows[i], dims, batch, i * row_size);
  }
  return batch;
}

}  // namespace tensormill::ops
