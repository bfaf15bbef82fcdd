#include "ops/linalg/matrices.h"

#include "base/thread_pool.h"
#include "devices/cpu/transposition.h"
#include "ops/array/extents.h"
#include "ops/array/rows.h"

namespace tensormill::ops {
namespace {

// LAPACK counts its workspace, which is several times a matrix, in 32 bits.
constexpr int64_t kMaxElements = int64_t{1} << 28;

constexpr int64_t kLeastElementsOfTask = 512;

void require_small(const Dims& dims, size_t batch_rank) {
  int64_t count = 1;
  for (size_t axis = batch_rank; axis < dims.size(); ++axis)
    count = multiply_extents(count, std::max<int64_t>(dims[axis], 1));
  if (count > kMaxElements)
    throw invalid_argument("Matrices are limited to {} elements: {}", kMaxElements, to_string(dims));
}

// `to` gets the transpose of `from`, which has that many rows and columns.
template <typename T>
void copy_transposed(const T* from, int64_t rows, int64_t columns, T* to) {
  constexpr int64_t kShortestSideForVectors = 8;
  if constexpr (std::is_same_v<T, double>) {
    if (std::min(rows, columns) >= kShortestSideForVectors) {
      return cpu::transpose_matrix<T>({from, columns}, rows, columns, {to, rows});
    }
  }
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) to[j * rows + i] = *from++;
  }
}

template <typename T>
Matrix<T> load(const Tensor& batch, int64_t index) {
  Matrix<T> matrix(static_cast<int>(batch.dims()[batch.rank() - 2]), static_cast<int>(batch.dims().back()));
  copy_transposed(batch.data<T>() + index * matrix.elements.size(), matrix.rows, matrix.columns, matrix.data());
  return matrix;
}

template <typename T>
void store(const Matrix<T>& matrix, const Tensor& batch, int64_t index) {
  copy_transposed(matrix.elements.data(), matrix.columns, matrix.rows,
                  batch.data<T>() + index * matrix.elements.size());
}

template <typename T>
std::vector<Tensor> apply_to_batch(KernelContext& op, MatrixFunction<T> function) {
  const DType wide = std::is_same_v<T, double> ? DType::kFloat64 : DType::kComplex128;
  const std::span<const Tensor> operands = op.inputs().first(std::min(op.input_count(), 2));
  Shape batch = Shape::scalar();
  for (const Tensor& operand : operands) batch = broadcast(batch, batch_shape(operand.dims()));

  std::vector<Tensor> outputs;
  for (int i = 0; i < op.node().output_count(); ++i) {
    require_small(op.output_shape(i).dims(), batch.rank());
    outputs.push_back(Tensor::filled(wide, op.output_shape(i).dims(), NAN));
  }
  if (std::ranges::any_of(outputs, [](const Tensor& output) { return output.size() > 0; })) {
    std::vector<Tensor> inputs;
    std::vector<std::vector<int64_t>> positions;
    for (const Tensor& operand : operands) {
      require_small(operand.dims(), operand.rank() - 2);
      inputs.push_back(converted(operand, wide));
      positions.push_back(broadcast_positions(batch_shape(operand.dims()).dims(), batch.dims()));
    }
    const int64_t tasks =
        std::clamp<int64_t>((inputs[0].size() + outputs[0].size()) / kLeastElementsOfTask, 1, batch.size());
    const auto apply_to_one = [&](int64_t index) {
      Matrices<T> matrices;
      for (size_t i = 0; i < inputs.size(); ++i) matrices.push_back(load<T>(inputs[i], positions[i][index]));
      const Matrices<T> results = function(op, matrices);
      for (size_t i = 0; i < results.size(); ++i) store(results[i], outputs[i], index);
    };
    parallel_for(tasks, [&](int64_t task) {
      for (int64_t i = batch.size() * task / tasks; i < batch.size() * (task + 1) / tasks; ++i) apply_to_one(i);
    });
  }
  for (int i = 0; i < std::ssize(outputs); ++i) outputs[i] = converted(outputs[i], op.node().output_dtype(i));
  return outputs;
}

}  // namespace

OpDef::Kernel on_matrices(MatrixFunction<double> real, MatrixFunction<WideComplex> complex) {
  return [=](KernelContext& op) {
    const bool is_real = real != nullptr && kFloatTypes.contains(op.input(0).dtype());
    return is_real ? apply_to_batch(op, real) : apply_to_batch(op, complex);
  };
}

OpDef& matrix_op(OpRegistry& registry, const char* name, std::initializer_list<const char*> inputs,
                 std::initializer_list<const char*> outputs) {
  OpDef& definition = registry.op(name);
  for (const char* input : inputs) definition.input(std::string(input) + ": T");
  for (const char* output : outputs) definition.output(std::string(output) + ": T");
  return definition.attr("T", kInexactTypes);
}

Shape batch_shape(const Shape& matrices) {
  return matrices.with_rank_at_least(2).has_rank() ? leading(matrices, matrices.rank() - 2) : Shape();
}

Shape in_batch(const Shape& matrices, const Dims& dims) { return joined({batch_shape(matrices), dims}); }

Shape square_shape(const Shape& matrices) {
  const int64_t order = merge(matrices.with_rank_at_least(2)[-2], matrices[-1]);
  return in_batch(matrices, {order, order});
}

Output product(Output a, Output b, Form a_form, Form b_form) {
  return apply("BatchMatMulV2", {a, b}, {{"adj_x", a_form == Form::kAdjoint}, {"adj_y", b_form == Form::kAdjoint}});
}

Output adjoint(Output a) {
  Graph& graph = a.graph();
  const Output rank = apply("Rank", {a});
  const Output batch_axes = apply("Range", {int_scalar(graph, 0), rank - 2, int_scalar(graph, 1)});
  return conjugate(apply("Transpose", {a, side_by_side(batch_axes, rank - int_vector(graph, {1, 2}), 0)}));
}

Output band(Output a, int64_t below, int64_t above) {
  Graph& graph = a.graph();
  return apply("MatrixBandPart", {a, int_scalar(graph, below, DType::kInt64), int_scalar(graph, above, DType::kInt64)});
}

Output lower_with_half_diagonal(Output a) { return band(a, -1, 0) - 0.5 * band(a, 0, 0); }

Output expand(Output x, int64_t axis) { return apply("ExpandDims", {x, int_scalar(x.graph(), axis)}); }

Output side_by_side(Output a, Output b, int64_t axis) { return apply("ConcatV2", {a, b, int_scalar(a.graph(), axis)}); }

Output triangular_solve(Output a, Output b, bool is_lower, Form form) {
  return apply("MatrixTriangularSolve", {a, b}, {{"lower", is_lower}, {"adjoint", form == Form::kAdjoint}});
}

}  // namespace tensormill::ops
