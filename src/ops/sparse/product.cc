// The product of a sparse matrix and a dense one.
#include <complex>

#include "devices/cpu/sparse_product.h"
#include "ops/array/coordinates.h"
#include "ops/array/rows.h"
#include "ops/math/elementwise.h"
#include "ops/sparse/entries.h"

namespace tensormill::ops {
namespace {

Shape product_shape(const Inference& op) {
  merge(SparseShape::of(op).rank, 2);
  const Shape a = op.shape_value(2).with_rank(2);
  const Shape b = op.input(3).with_rank(2);
  const int a_rows = op.attr<bool>("adjoint_a") ? 1 : 0;
  const int b_rows = op.attr<bool>("adjoint_b") ? 1 : 0;
  if (!Shape{a[1 - a_rows]}.is_compatible_with({b[b_rows]})) {
    throw invalid_argument("Cannot multiply a sparse matrix of shape {} by one of shape {}", to_string(a),
                           to_string(b));
  }
  return {a[a_rows], b[1 - b_rows]};
}

void refuse_complex_adjoints(const OpContext& op) {
  if (kComplexTypes.contains(op.attr<DType>("T")) && (op.attr<bool>("adjoint_a") || op.attr<bool>("adjoint_b"))) {
    throw unimplemented("Complex adjoints are not supported");
  }
}

// Each entry adds its multiple of one row of b to one row of the product, all in one loop.
Value lower_product(Lowering& op) {
  const bool adjoint_a = op.attr<bool>("adjoint_a");
  const bool adjoint_b = op.attr<bool>("adjoint_b");
  const DType dtype = op.attr<DType>("T");
  refuse_complex_adjoints(op);
  const Value values = widen(reshape(op.input(1), {op.input(1).size(), 1}));
  const Value b = widen(adjoint_b ? transpose(op.input(3), {1, 0}) : op.input(3));
  const Value rows = checked_coordinates(op.input(0), adjoint_a ? 1 : 0, op.output_dims()[0]);
  const Value columns = checked_coordinates(op.input(0), adjoint_a ? 0 : 1, b.dim(0));
  const Value base = full(op.builder(), b.dtype(), op.output_dims(), 0);
  return cast(scatter(Fn::kAdd, base, rows, values * gather(b, columns, 0)), dtype);
}

// As checked_coordinates() does.
void require_coordinates(const Tensor& points, int axis, int64_t limit) {
  if (limit == 0 && points.size() > 0) throw invalid_argument("indices[..., {}] cannot point into an empty axis", axis);
  for (int64_t i = 0; i < points.dims()[0]; ++i) {
    if (const int64_t index = points.data<int64_t>()[2 * i + axis]; index < 0 || index >= limit) {
      throw invalid_argument("indices[..., {}][{}] = {} is not in [0, {})", axis, i, index, limit);
    }
  }
}

Tensor transposed(const Tensor& matrix) {
  const ir::Layout columns{{matrix.dims()[1], matrix.dims()[0]}, {1, matrix.dims()[1]}};
  return take_rows(matrix.reshaped({matrix.size()}), columns.positions()).reshaped(columns.extents);
}

// For the dtypes without vector code. The points must be in range.
template <typename T>
Tensor multiply_plainly(const Tensor& points, int row_axis, const Tensor& values, const Tensor& b, const Dims& dims) {
  const Tensor c = Tensor::filled(b.dtype(), dims, 0);
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t* point = points.data<int64_t>() + 2 * i;
    const T* from = b.data<T>() + point[1 - row_axis] * dims[1];
    T* to = c.data<T>() + point[row_axis] * dims[1];
    for (int64_t j = 0; j < dims[1]; ++j) to[j] += values.data<T>()[i] * from[j];
  }
  return c;
}

// The lowering reads the indices three times, and cannot keep a row's sums in registers.
Tensor multiply(KernelContext& op) {
  refuse_complex_adjoints(op);
  const DType dtype = op.input(1).dtype();
  const DType wide = kComplexTypes.contains(dtype)   ? DType::kComplex128
                     : kIntegerTypes.contains(dtype) ? DType::kUInt64
                     : kHalfTypes.contains(dtype)    ? DType::kFloat32
                                                     : dtype;
  const Tensor points = converted(op.input(0), DType::kInt64);
  const Tensor values = converted(op.input(1), wide);
  const Tensor b = converted(op.attr<bool>("adjoint_b") ? transposed(op.input(3)) : op.input(3), wide);
  const int row_axis = op.attr<bool>("adjoint_a") ? 1 : 0;
  const Dims& dims = op.output_shape(0).dims();
  if (kFloatTypes.contains(wide) && element_count(dims) > 0) {
    if (const Tensor c(wide, dims); cpu::multiply_sparse(points, row_axis, values, b, c)) return converted(c, dtype);
  }
  require_coordinates(points, row_axis, dims[0]);
  require_coordinates(points, 1 - row_axis, b.dims()[0]);
  if (kFloatTypes.contains(wide)) return Tensor::filled(dtype, dims, 0);
  const auto plainly = wide == DType::kUInt64 ? multiply_plainly<uint64_t> : multiply_plainly<std::complex<double>>;
  return converted(plainly(points, row_axis, values, b, dims), dtype);
}

Output transposed_if(bool condition, Output x) {
  return condition ? apply("Transpose", {x, int_vector(x.graph(), {1, 0})}) : x;
}

Output product_by_values(Backprop& op) {
  std::vector<Output> point = apply_all("Unpack", {op.input(0)}, {{"num", int64_t{2}}, {"axis", int64_t{1}}});
  if (op.attr<bool>("adjoint_a")) std::swap(point[0], point[1]);
  const auto rows_of = [&](Output x, Output rows) { return apply("GatherV2", {x, rows, int_scalar(op.graph(), 0)}); };
  const Output b = transposed_if(op.attr<bool>("adjoint_b"), op.input(3));
  return apply("Sum", {rows_of(op.grad(), point[0]) * rows_of(b, point[1]), int_scalar(op.graph(), 1)});
}

Output product_by_matrix(Backprop& op) {
  const Output product = apply("SparseTensorDenseMatMul", {op.input(0), op.input(1), op.input(2), op.grad()},
                               {{"adjoint_a", !op.attr<bool>("adjoint_a")}});
  return transposed_if(op.attr<bool>("adjoint_b"), product);
}

void define_ops(OpRegistry& registry) {
  registry.op("SparseTensorDenseMatMul")
      .input("a_indices: Tindices")
      .input("a_values: T")
      .known_input("a_shape: int64")
      .input("b: T")
      .output("product: T")
      .attr("T", kNumberTypes)
      .attr("Tindices", kIndexTypes, DType::kInt64)
      .attr("adjoint_a: bool", false)
      .attr("adjoint_b: bool", false)
      .shape(product_shape)
      .lower(lower_product)
      .kernel(multiply)
      .gradient(partials({nullptr, product_by_values, nullptr, product_by_matrix}));
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
