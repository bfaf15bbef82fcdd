// Linear systems, and what follows from LU factors.
#include "base/thread_pool.h"
#include "ops/array/extents.h"
#include "ops/linalg/lapack.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/tiny_matrices.h"

namespace tensormill::ops {
namespace {

using enum Form;

void require_invertible(bool is_invertible) {
  if (!is_invertible) throw invalid_argument("Input matrix is not invertible");
}

// Right-hand sides are solved apart, so threads share them out.
template <typename T>
void by_columns(Matrix<T>& b, absl::FunctionRef<void(int count, T* first)> solve) {
  constexpr int kLeastColumnsOfTask = 32;
  const int64_t tasks = std::clamp(b.columns / kLeastColumnsOfTask, 1, thread_count());
  parallel_for(tasks, [&](int64_t task) {
    const int64_t first = b.columns * task / tasks;
    solve(static_cast<int>(b.columns * (task + 1) / tasks - first), b.data() + first * b.rows);
  });
}

template <typename T>
struct LuFactors {
  explicit LuFactors(Matrix<T> a) : packed(std::move(a)), swaps(packed.rows) {
    const int n = packed.rows;
    is_invertible = n <= tiny::kLargestOrder
                        ? tiny::lu(packed, swaps)
                        : TENSORMILL_LAPACK(T, dgetrf, zgetrf)(n, n, packed.data(), packed.stride(), swaps.data()) == 0;
  }

  Matrix<T> solve(Matrix<T> b, bool is_adjoint) {
    require_invertible(is_invertible);
    if (b.rows <= tiny::kLargestOrder) {
      tiny::solve(packed, swaps, is_adjoint, b);
      return b;
    }
    by_columns<T>(b, [&](int count, T* first) {
      TENSORMILL_LAPACK(T, dgetrs, zgetrs)(is_adjoint ? 'C' : 'N', b.rows, count, packed.data(), packed.stride(),
                                           swaps.data(), first, b.stride());
    });
    return b;
  }

  // The determinant is the product of these.
  T pivot(int i) const { return swaps[i] == i + 1 ? packed(i, i) : -packed(i, i); }

  Matrix<T> packed;
  absl::InlinedVector<int, tiny::kLargestOrder> swaps;  // Counted from one.
  bool is_invertible;
};

template <typename T>
Matrices<T> lu(const KernelContext& /*op*/, Matrices<T>& inputs) {
  const LuFactors factors(std::move(inputs[0]));
  require_invertible(factors.is_invertible);
  Matrix<T> order(factors.packed.rows, 1);
  for (int i = 0; i < order.rows; ++i) order(i, 0) = i;
  for (int i = 0; i < order.rows; ++i) std::swap(order(i, 0), order(factors.swaps[i] - 1, 0));
  return {factors.packed, order};
}

template <typename T>
Matrices<T> inverse(const KernelContext& op, Matrices<T>& inputs) {
  const int n = inputs[0].rows;
  return {LuFactors(std::move(inputs[0])).solve(Matrix<T>::identity(n, n), op.attr<bool>("adjoint"))};
}

template <typename T>
Matrices<T> determinant(const KernelContext& /*op*/, Matrices<T>& inputs) {
  const LuFactors factors(std::move(inputs[0]));
  Matrix<T> result = Matrix<T>::identity(1, 1);
  for (int i = 0; i < factors.packed.rows; ++i) result(0, 0) *= factors.pivot(i);
  return {result};
}

template <typename T>
Matrices<T> log_determinant(const KernelContext& /*op*/, Matrices<T>& inputs) {
  const LuFactors factors(std::move(inputs[0]));
  Matrix<T> sign = Matrix<T>::identity(1, 1);
  Matrix<T> logarithm(1, 1);
  for (int i = 0; i < factors.packed.rows; ++i) {
    const double magnitude = std::abs(factors.pivot(i));
    sign(0, 0) *= magnitude == 0 ? 0 : factors.pivot(i) / magnitude;
    logarithm(0, 0) += std::log(magnitude);
  }
  return {sign, logarithm};
}

template <typename T>
Matrices<T> solve(const KernelContext& op, Matrices<T>& inputs) {
  return {LuFactors(std::move(inputs[0])).solve(std::move(inputs[1]), op.attr<bool>("adjoint"))};
}

template <typename T>
Matrices<T> solve_triangular(const KernelContext& op, Matrices<T>& inputs) {
  Matrix<T>& a = inputs[0];
  Matrix<T>& b = inputs[1];
  const bool is_lower = op.attr<bool>("lower");
  const bool is_adjoint = op.attr<bool>("adjoint");
  if (a.rows <= tiny::kLargestOrder) {
    require_invertible(tiny::solve(a, is_lower ? tiny::Triangle::kLower : tiny::Triangle::kUpper, is_adjoint, b));
    return listed(std::move(b));
  }
  const char triangle = is_lower ? 'L' : 'U';
  const char form = is_adjoint ? 'C' : 'N';
  by_columns<T>(b, [&](int count, T* first) {
    require_invertible(TENSORMILL_LAPACK(T, dtrtrs, ztrtrs)(triangle, form, 'N', b.rows, count, a.data(), a.stride(),
                                                            first, b.stride()) == 0);
  });
  return listed(std::move(b));
}

// It always pivots.
template <typename T>
Matrices<T> solve_tridiagonal(const KernelContext& /*op*/, Matrices<T>& inputs) {
  Matrix<T>& b = inputs[1];
  Matrix<T> diagonals = inputs[0].adjoint();
  for (T& x : diagonals.elements) x = conjugate(x);
  require_invertible(TENSORMILL_LAPACK(T, dgtsv, zgtsv)(b.rows, b.columns, &diagonals(0, 2) + 1, &diagonals(0, 1),
                                                        &diagonals(0, 0), b.data(), b.stride()) == 0);
  return {b};
}

// The solution of least norm. The regulariser, which only `fast` heeds, is a further equation for each unknown.
template <typename T>
Matrices<T> least_squares(const KernelContext& op, Matrices<T>& inputs) {
  const double regularizer = op.attr<bool>("fast") ? op.input(2).number() : 0;
  if (regularizer < 0) throw invalid_argument("l2_regularizer must be >= 0");
  const int n = inputs[0].columns;
  const int m = inputs[0].rows + (regularizer == 0 ? 0 : n);
  Matrix<T> a = inputs[0].resized(m, n);
  for (int i = inputs[0].rows; i < m; ++i) a(i, i - inputs[0].rows) = std::sqrt(regularizer);
  Matrix<T> b = inputs[1].resized(std::max(m, n), inputs[1].columns);
  if (!a.is_finite() || !b.is_finite()) return {};
  const bool is_double = op.input(0).dtype() == DType::kFloat64 || op.input(0).dtype() == DType::kComplex128;
  const double tolerance = std::min(m, n) * (is_double ? 0x1p-52 : 0x1p-23);
  std::vector<int> free_columns(n);
  int rank = 0;
  TENSORMILL_LAPACK(T, dgelsy, zgelsy)(m, n, b.columns, a.data(), a.stride(), b.data(), b.stride(), free_columns.data(),
                                       tolerance, &rank);
  return {b.resized(n, b.columns)};
}

// Of x in a x = b, where a has that many equations and unknowns.
Shape solution_shape(const Inference& op, int64_t equations, int64_t unknowns) {
  const Shape batch = broadcast(batch_shape(op.input(0)), batch_shape(op.input(1)));
  merge(equations, op.input(1)[-2]);
  return joined({batch, {unknowns, op.input(1)[-1]}});
}

Shape square_solution_shape(const Inference& op) {
  const int64_t n = merge(square_shape(op.input(0))[-1], op.input(1).with_rank_at_least(2)[-2]);
  return solution_shape(op, n, n);
}

// Of both sides of a system, given that of the right. `below` and `above` are the band of the matrix that is read.
std::vector<Output> system_gradients(Backprop& op, Output of_rhs, int64_t below = -1, int64_t above = -1) {
  const Output x = op.output();
  const Output of_matrix =
      op.attr<bool>("adjoint") ? product(x, of_rhs, kPlain, kAdjoint) : product(of_rhs, x, kPlain, kAdjoint);
  return {sum_over_broadcast(-band(of_matrix, below, above), op.input(0)), sum_over_broadcast(of_rhs, op.input(1))};
}

std::vector<Output> tridiagonal_gradients(Backprop& op) {
  const auto axis = [&](int64_t number) { return int_scalar(op.graph(), number); };
  const auto rolled = [&](Output x, int64_t shift, int64_t along) {
    return apply("Roll", {x, axis(shift), axis(along)});
  };
  const auto stacked = [](std::vector<Output> rows) { return apply("Pack", std::move(rows), {{"axis", int64_t{-2}}}); };
  const std::vector<Output> rows =
      apply_all("Unpack", {conjugate(op.input(0))}, {{"num", int64_t{3}}, {"axis", int64_t{-2}}});
  const Output of_rhs =
      apply("TridiagonalSolve", {stacked({rolled(rows[2], -1, -1), rows[1], rolled(rows[0], 1, -1)}), op.grad()});
  const auto of_diagonal = [&](int64_t shift) {
    const Output full = -apply("Sum", {of_rhs * rolled(conjugate(op.output()), shift, -2), axis(-1)});
    if (shift == 0) return full;
    // The element that rolled around is outside the matrix.
    const Output place =
        apply("Cumsum", {zeros_like(full) + 1, axis(-1)}, {{"exclusive", true}, {"reverse", shift < 0}});
    return where(apply_binary("Equal", place, 0), 0, full);
  };
  return {sum_over_broadcast(stacked({of_diagonal(-1), of_diagonal(0), of_diagonal(1)}), op.input(0)),
          sum_over_broadcast(of_rhs, op.input(1))};
}

Output times_inverse_adjoint(Backprop& op, Output scale) {
  return expand(expand(scale, -1), -1) * apply("MatrixInverse", {op.input(0)}, {{"adjoint", true}});
}

void define_functions(OpRegistry& registry) {
  matrix_op(registry, "Lu", {"input"}, {"lu"})
      .output("p: output_idx_type")
      .attr("output_idx_type", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) {
        const Shape square = square_shape(op.input(0));
        return std::vector{square, in_batch(square, {square[-1]})};
      })
      .kernel(on_matrices(lu, lu));

  matrix_op(registry, "MatrixInverse", {"input"}, {"output"})
      .attr("adjoint: bool", false)
      .shape([](const Inference& op) { return square_shape(op.input(0)); })
      .kernel(on_matrices(inverse, inverse))
      .gradient([](Backprop& op) {
        const Output y = op.output();
        if (op.attr<bool>("adjoint")) return -product(y, product(op.grad(), y, kAdjoint));
        return -product(y, product(op.grad(), y, kPlain, kAdjoint), kAdjoint);
      });

  matrix_op(registry, "MatrixDeterminant", {"input"}, {"output"})
      .shape([](const Inference& op) { return batch_shape(square_shape(op.input(0))); })
      .kernel(on_matrices(determinant, determinant))
      .gradient([](Backprop& op) { return times_inverse_adjoint(op, op.grad() * conjugate(op.output())); });

  matrix_op(registry, "LogMatrixDeterminant", {"input"}, {"sign", "log_abs_determinant"})
      .shape([](const Inference& op) { return std::vector(2, batch_shape(square_shape(op.input(0)))); })
      .kernel(on_matrices(log_determinant, log_determinant))
      .gradient([](Backprop& op) { return times_inverse_adjoint(op, op.grad(1)); });
}

void define_solvers(OpRegistry& registry) {
  matrix_op(registry, "MatrixSolve", {"matrix", "rhs"}, {"output"})
      .attr("adjoint: bool", false)
      .shape(square_solution_shape)
      .kernel(on_matrices(solve, solve))
      .gradient([](Backprop& op) {
        return system_gradients(
            op, apply("MatrixSolve", {op.input(0), op.grad()}, {{"adjoint", !op.attr<bool>("adjoint")}}));
      });

  matrix_op(registry, "MatrixTriangularSolve", {"matrix", "rhs"}, {"output"})
      .attr("lower: bool", true)
      .attr("adjoint: bool", false)
      .shape(square_solution_shape)
      .kernel(on_matrices(solve_triangular, solve_triangular))
      .gradient([](Backprop& op) {
        const bool is_lower = op.attr<bool>("lower");
        const Output of_rhs =
            triangular_solve(op.input(0), op.grad(), is_lower, op.attr<bool>("adjoint") ? kPlain : kAdjoint);
        return system_gradients(op, of_rhs, is_lower ? -1 : 0, is_lower ? 0 : -1);
      });

  matrix_op(registry, "TridiagonalSolve", {"diagonals", "rhs"}, {"output"})
      .attr("partial_pivoting: bool", true)
      .shape([](const Inference& op) {
        merge(op.input(0).with_rank_at_least(2)[-2], 3);
        const int64_t n = merge(op.input(0)[-1], op.input(1).with_rank_at_least(2)[-2]);
        return solution_shape(op, n, n);
      })
      .kernel(on_matrices(solve_tridiagonal, solve_tridiagonal))
      .gradient(tridiagonal_gradients);

  matrix_op(registry, "MatrixSolveLs", {"matrix", "rhs"}, {"output"})
      .input("l2_regularizer: float64")
      .attr("fast: bool", true)
      .shape([](const Inference& op) {
        op.input(2).with_rank(0);
        const Shape matrix = op.input(0).with_rank_at_least(2);
        return solution_shape(op, matrix[-2], matrix[-1]);
      })
      .kernel(on_matrices(least_squares, least_squares));
}

void define_ops(OpRegistry& registry) {
  define_functions(registry);
  define_solvers(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
