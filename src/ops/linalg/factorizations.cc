// Cholesky, QR, singular value and eigenvalue decompositions.
#include "ops/linalg/lapack.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/tiny_matrices.h"

namespace tensormill::ops {
namespace {

using enum Form;

template <typename T>
Matrix<T> column(const std::vector<double>& numbers) {
  Matrix<T> result(static_cast<int>(numbers.size()), 1);
  std::ranges::copy(numbers, result.data());
  return result;
}

// It reads the lower triangle alone.
template <typename T>
Matrices<T> cholesky(const KernelContext& /*op*/, Matrices<T>& inputs) {
  Matrix<T>& a = inputs[0];
  const bool is_definite = a.rows <= tiny::kLargestOrder
                               ? tiny::cholesky(a)
                               : TENSORMILL_LAPACK(T, dpotrf, zpotrf)('L', a.rows, a.data(), a.stride()) == 0;
  // Not every LAPACK takes a NaN for a failure. Any NaN spreads to the last element.
  if (!is_definite || (a.rows > 0 && std::isnan(std::real(a.elements.back())))) {
    throw invalid_argument("Cholesky decomposition was not successful: the matrix is not positive definite");
  }
  for (int j = 1; j < a.columns; ++j) std::fill_n(&a(0, j), j, T{});
  return listed(std::move(a));
}

template <typename T>
Matrices<T> qr(const KernelContext& op, Matrices<T>& inputs) {
  Matrix<T>& a = inputs[0];
  const int steps = std::min(a.rows, a.columns);
  const int inner = op.attr<bool>("full_matrices") ? a.rows : steps;
  std::vector<T> scales(steps);
  TENSORMILL_LAPACK(T, dgeqrf, zgeqrf)(a.rows, a.columns, a.data(), a.stride(), scales.data());
  Matrix<T> r = a.resized(inner, a.columns).upper();
  Matrix<T> q = inner == a.columns ? std::move(a) : a.resized(a.rows, inner);
  TENSORMILL_LAPACK(T, dorgqr, zungqr)(q.rows, inner, steps, q.data(), q.stride(), scales.data());
  return listed(std::move(q), std::move(r));
}

template <typename T>
Matrices<T> svd(const KernelContext& op, Matrices<T>& inputs) {
  Matrix<T>& a = inputs[0];
  if (!a.is_finite()) return {};
  const int count = std::min(a.rows, a.columns);
  const char job = !op.attr<bool>("compute_uv") ? 'N' : op.attr<bool>("full_matrices") ? 'A' : 'S';
  const auto vectors = [&](int extent) { return job == 'N' ? 0 : job == 'A' ? extent : count; };
  if constexpr (std::is_same_v<T, double>) {
    if (a.rows == a.columns && count > 0 && count <= tiny::kLargestRotatedOrder) {
      Matrices<T> factors{Matrix<T>(count, 1), a, Matrix<T>::identity(count, count)};
      if (tiny::svd(factors[1], factors[0].elements, factors[2])) {
        if (job == 'N') factors.erase(factors.begin() + 1, factors.end());
        return factors;
      }
    }
  }
  std::vector<double> values(count);
  Matrix<T> u = Matrix<T>::identity(a.rows, vectors(a.rows));
  Matrix<T> v = Matrix<T>::identity(vectors(a.columns), a.columns);
  if (count > 0 && TENSORMILL_LAPACK(T, dgesdd, zgesdd)(job, a.rows, a.columns, a.data(), a.stride(), values.data(),
                                                        u.data(), u.stride(), v.data(), v.stride()) != 0) {
    throw invalid_argument("The singular value decomposition did not converge");
  }
  return listed(column<T>(values), std::move(u), v.adjoint());
}

template <typename T>
Matrices<T> eigenpairs(const KernelContext& op, Matrices<T>& inputs) {
  Matrix<T> a = inputs[0].adjoint().upper();
  if (!a.is_finite()) return {};
  const bool has_vectors = op.attr<bool>("compute_v");
  std::vector<double> values(a.rows);
  if (TENSORMILL_LAPACK(T, dsyevd, zheevd)(has_vectors ? 'V' : 'N', 'U', a.rows, a.data(), a.stride(), values.data()) !=
      0) {
    throw invalid_argument("The eigenvalue decomposition did not converge");
  }
  return listed(column<T>(values), has_vectors ? std::move(a) : Matrix<T>(0, 0));
}

int64_t shorter_side(const Shape& matrices) {
  return std::min(matrices.with_rank_at_least(2)[-2], matrices[-1]);  // kUnknown is less than any extent.
}

std::vector<Shape> qr_shapes(const Inference& op) {
  const Shape a = op.input(0).with_rank_at_least(2);
  const int64_t inner = op.attr<bool>("full_matrices") ? a[-2] : shorter_side(a);
  return {in_batch(a, {a[-2], inner}), in_batch(a, {inner, a[-1]})};
}

std::vector<Shape> svd_shapes(const Inference& op) {
  const Shape& a = op.input(0);
  const int64_t count = shorter_side(a);
  const auto vectors = [&](int64_t extent) {
    if (!op.attr<bool>("compute_uv")) return Shape{0};
    return in_batch(a, {extent, op.attr<bool>("full_matrices") ? extent : count});
  };
  return {in_batch(a, {count}), vectors(a[-2]), vectors(a[-1])};
}

// The phases of complex vectors, and the columns that only complete a basis, are arbitrary.
void require_unique_vectors(Backprop& op, bool is_completed = false) {
  if (kComplexTypes.contains(op.input(0).dtype()))
    throw unimplemented("The vectors of {} have no complex gradient", op.node().type());
  if (is_completed) throw unimplemented("{} has no gradient with full_matrices, unless square", op.node().type());
}

// Iain Murray, "Differentiation of the Cholesky decomposition".
Output cholesky_gradient(Backprop& op) {
  const Output l = op.output();
  const Output middle = lower_with_half_diagonal(product(l, op.grad(), kAdjoint));
  const Output left = triangular_solve(l, middle + adjoint(middle), /*is_lower=*/true, kAdjoint);
  return 0.5 * triangular_solve(l, adjoint(left), /*is_lower=*/true, kAdjoint);
}

Output tall_qr_gradient(Output q, Output r, Output dq, Output dr) {
  const Output lower = lower_with_half_diagonal(product(r, dr, kPlain, kAdjoint) - product(dq, q, kAdjoint));
  return adjoint(triangular_solve(r, adjoint(dq + product(q, lower + adjoint(lower))), /*is_lower=*/false, kPlain));
}

// A wide matrix is a square one, which decides q, beside further columns.
Output qr_gradient(Backprop& op) {
  const Shape shape = op.input(0).shape();
  if (shorter_side(shape) == kUnknown) throw unimplemented("The gradient of Qr needs the extents of the matrices");
  require_unique_vectors(op, op.attr<bool>("full_matrices") && shape[-2] > shape[-1]);
  const Output q = op.output(0);
  if (shape[-2] >= shape[-1]) return tall_qr_gradient(q, op.output(1), op.grad(0), op.grad(1));
  const Output widths = int_vector(op.graph(), {shape[-2], shape[-1] - shape[-2]}, DType::kInt64);
  const auto split = [&](Output x) {
    return apply_all("SplitV", {x, widths, int_scalar(op.graph(), -1)}, {{"num_split", int64_t{2}}});
  };
  const std::vector<Output> dr = split(op.grad(1));
  const Output dq = op.grad(0) + product(split(op.input(0))[1], dr[1], kPlain, kAdjoint);
  return side_by_side(tall_qr_gradient(q, split(op.output(1))[0], dq, dr[0]), product(q, dr[1]), -1);
}

// a[i, j] / (values[j] - values[i]), or zero where the two are equal.
Output over_gaps(Output a, Output values) { return apply("DivNoNan", {a, expand(values, -2) - expand(values, -1)}); }

// James Townsend, "Differentiating the singular value decomposition".
Output svd_gradient(Backprop& op) {
  if (!op.attr<bool>("compute_uv") || (!op.raw_grad(1) && !op.raw_grad(2))) {
    const std::vector<Output> factors = apply_all("Svd", {op.input(0)});
    return product(factors[1] * expand(op.grad(0), -2), factors[2], kPlain, kAdjoint);
  }
  const Shape shape = op.input(0).shape();
  require_unique_vectors(op, op.attr<bool>("full_matrices") && (shape[-1] == kUnknown || shape[-1] != shape[-2]));
  const Output s = op.output(0);
  // For u or v: the part of its gradient that turns it within its span, and the part that leaves the span.
  const auto parts = [&](int side) {
    const Output within = product(op.output(side), op.grad(side), kAdjoint);
    const Output outside = op.grad(side) - product(op.output(side), within);
    return std::pair{over_gaps(within - adjoint(within), s * s), apply("DivNoNan", {outside, expand(s, -2)})};
  };
  const auto [u_turn, u_away] = parts(1);
  const auto [v_turn, v_away] = parts(2);
  const Output middle = apply("MatrixDiag", {op.grad(0)}) + u_turn * expand(s, -2) + expand(s, -1) * v_turn;
  return product(product(op.output(1), middle) + u_away, op.output(2), kPlain, kAdjoint) +
         product(op.output(1), v_away, kPlain, kAdjoint);
}

// It all goes to the lower triangle, which is what the op reads.
Output eigenpairs_gradient(Backprop& op) {
  const bool has_vectors = op.attr<bool>("compute_v");
  const Output v = has_vectors ? op.output(1) : apply_all("SelfAdjointEigV2", {op.input(0)})[1];
  Output middle = apply("MatrixDiag", {op.grad(0)});
  if (has_vectors && op.raw_grad(1)) {
    require_unique_vectors(op);
    middle = middle + over_gaps(product(v, op.grad(1), kAdjoint), op.output(0));
  }
  const Output full = product(v, product(middle, v, kPlain, kAdjoint));
  return lower_with_half_diagonal(full + adjoint(full));
}

void define_ops(OpRegistry& registry) {
  matrix_op(registry, "Cholesky", {"input"}, {"output"})
      .shape([](const Inference& op) { return square_shape(op.input(0)); })
      .kernel(on_matrices(cholesky, cholesky))
      .gradient(cholesky_gradient);

  matrix_op(registry, "Qr", {"input"}, {"q", "r"})
      .attr("full_matrices: bool", false)
      .shape(qr_shapes)
      .kernel(on_matrices(qr, qr))
      .gradient(qr_gradient);

  matrix_op(registry, "Svd", {"input"}, {"s", "u", "v"})
      .attr("compute_uv: bool", true)
      .attr("full_matrices: bool", false)
      .shape(svd_shapes)
      .kernel(on_matrices(svd, svd))
      .gradient(svd_gradient);

  matrix_op(registry, "SelfAdjointEigV2", {"input"}, {"e", "v"})
      .attr("compute_v: bool", true)
      .shape([](const Inference& op) {
        const Shape square = square_shape(op.input(0));
        return std::vector{in_batch(square, {square[-1]}), op.attr<bool>("compute_v") ? square : Shape{0}};
      })
      .kernel(on_matrices(eigenpairs, eigenpairs))
      .gradient(eigenpairs_gradient);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
