// Ops on the diagonals of matrices.
#include <algorithm>

#include "ops/array/extents.h"
#include "ops/array/zeros.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

// The main diagonal of each matrix on the last two axes.
ir::Layout diagonals_of(const Dims& dims) {
  ir::Layout layout = ir::Layout::dense(dims);
  layout.extents.pop_back();
  layout.strides.pop_back();
  layout.extents.back() = std::min(layout.extents.back(), dims.back());
  ++layout.strides.back();
  return layout;
}

Value with_diagonals(const Value& matrices, const Value& diagonals) {
  return write(Fn::kCopy, matrices, diagonals, diagonals_of(matrices.dims()));
}

Value diagonal_matrices(const Value& diagonals) {
  const Shape shape = with_axis(diagonals.dims(), -1, diagonals.dim(-1));
  return with_diagonals(zeros(diagonals.builder(), diagonals.dtype(), shape.dims()), diagonals);
}

Shape diagonals_shape(const Shape& matrices) {
  if (!matrices.with_rank_at_least(2).has_rank()) return {};
  return with_axis(leading(matrices, matrices.rank() - 2), -1, std::min(matrices[-2], matrices[-1]));
}

Shape half_shape(const Inference& op) {
  const Shape& input = op.input(0);
  if (!input.has_rank()) return {};
  if (input.rank() == 0 || input.rank() % 2 != 0) {
    throw invalid_argument("The input must have an even, non-zero rank, but has shape {}", to_string(input));
  }
  return merge(leading(input, input.rank() / 2), trailing(input, input.rank() / 2));
}

Shape set_diagonal_shape(const Inference& op) {
  const Shape diagonals = merge(diagonals_shape(op.input(0)), op.input(1).with_rank_at_least(1));
  if (!diagonals.has_rank()) return {};
  return merge(op.input(0), joined({leading(diagonals, diagonals.rank() - 1), Shape::of_rank(2)}));
}

// A negative width keeps the whole triangle.
Value lower_band(Lowering& op) {
  const Value& x = op.input(0);
  const Dims matrix{x.dim(-2), x.dim(-1)};
  const DType index = std::max(matrix[0], matrix[1]) <= INT32_MAX ? DType::kInt32 : DType::kInt64;
  const auto width = [&](int side, const char* name) {
    const Value given = cast(op.input(1 + side), DType::kInt64);
    check(given <= matrix[side], fmt::format("{} must be at most {}, but is {{}}", name, matrix[side]), {given});
    return cast(select(given < 0, matrix[side], given), index);
  };
  const Value below = cast(iota(op.builder(), matrix, 0), index) - cast(iota(op.builder(), matrix, 1), index);
  return select((below <= width(0, "num_lower")) & (below >= -width(1, "num_upper")), x,
                zeros(op.builder(), x.dtype(), {}));
}

void define_ops(OpRegistry& registry) {
  const auto unary = [&](const char* name, std::string_view input, std::string_view output) -> OpDef& {
    return registry.op(name).input(input).output(output).attr("T", kAllTypes);
  };
  unary("Diag", "diagonal: T", "output: T")
      .shape([](const Inference& op) { return joined({op.input(0).with_rank_at_least(1), op.input(0)}); })
      .lower([](Lowering& op) {
        return reshape(diagonal_matrices(reshape(op.input(0), {op.input(0).size()})), op.output_dims());
      })
      .gradient([](Backprop& op) { return apply("DiagPart", {op.grad()}); });

  unary("DiagPart", "input: T", "diagonal: T")
      .shape(half_shape)
      .lower([](Lowering& op) {
        const int64_t size = element_count(op.output_dims());
        return reshape(read(op.input(0), diagonals_of({size, size})), op.output_dims());
      })
      .gradient([](Backprop& op) { return apply("Diag", {op.grad()}); });

  unary("MatrixDiag", "diagonal: T", "output: T")
      .shape([](const Inference& op) { return with_axis(op.input(0), -1, op.input(0).with_rank_at_least(1)[-1]); })
      .lower([](Lowering& op) { return diagonal_matrices(op.input(0)); })
      .gradient([](Backprop& op) { return apply("MatrixDiagPart", {op.grad()}); });

  unary("MatrixDiagPart", "input: T", "diagonal: T")
      .shape([](const Inference& op) { return diagonals_shape(op.input(0)); })
      .lower([](Lowering& op) { return read(op.input(0), diagonals_of(op.input(0).dims())); })
      .gradient([](Backprop& op) { return apply("MatrixSetDiag", {zeros_like(op.input(0)), op.grad()}); });

  unary("MatrixSetDiag", "input: T", "output: T")
      .input("diagonal: T")
      .shape(set_diagonal_shape)
      .lower([](Lowering& op) { return with_diagonals(op.input(0), op.input(1)); })
      .gradient([](Backprop& op) {
        const Output diagonals = apply("MatrixDiagPart", {op.grad()});
        return std::vector{apply("MatrixSetDiag", {op.grad(), zeros_like(diagonals)}), diagonals};
      });

  unary("MatrixBandPart", "input: T", "band: T")
      .input("num_lower: Tindex")
      .input("num_upper: Tindex")
      .attr("Tindex", kIndexTypes, DType::kInt64)
      .shape([](const Inference& op) {
        merge(op.input(1).with_rank(0), op.input(2));
        return op.input(0).with_rank_at_least(2);
      })
      .lower(lower_band)
      .gradient([](Backprop& op) { return apply("MatrixBandPart", {op.grad(), op.input(1), op.input(2)}); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
