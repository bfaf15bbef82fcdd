// The principal square root and logarithm of a matrix, from its Schur form. See Higham, "Functions of matrices".
#include "ops/linalg/lapack.h"
#include "ops/linalg/matrices.h"

namespace tensormill::ops {
namespace {

using Square = Matrix<WideComplex>;

Square multiply(const Square& a, const Square& b) {
  Square result(a.rows, a.rows);
  for (int j = 0; j < a.rows; ++j) {
    for (int k = 0; k < a.rows; ++k) {
      if (b(k, j) == 0.0) continue;
      for (int i = 0; i < a.rows; ++i) result(i, j) += a(i, k) * b(k, j);
    }
  }
  return result;
}

// The sum of the magnitudes of one part of the elements.
template <typename Part>
double total(const Square& a, Part part) {
  double sum = 0;
  for (const WideComplex& x : a.elements) sum += std::abs(part(x));
  return sum;
}

Square triangular_root(Square t) {
  for (int j = 0; j < t.rows; ++j) {
    t(j, j) = std::sqrt(t(j, j));
    for (int i = j - 1; i >= 0; --i) {
      for (int k = i + 1; k < j; ++k) t(i, j) -= t(i, k) * t(k, j);
      if (t(i, j) != 0.0) t(i, j) /= t(i, i) + t(j, j);
    }
  }
  return t;
}

Square plus_identity(Square a, double scale) {
  for (int i = 0; i < a.rows; ++i) a(i, i) += scale;
  return a;
}

// Takes roots until the matrix is near the identity, where the series converges quickly.
Square triangular_logarithm(Square t) {
  constexpr int kMaxRoots = 128;  // Only a singular matrix needs more.
  constexpr int kTerms = 26;
  int roots = 0;
  for (; total(plus_identity(t, -1), std::identity()) > 0.25 && roots < kMaxRoots; ++roots) t = triangular_root(t);
  const Square x = plus_identity(t, -1);
  const double scale = roots < kMaxRoots ? std::ldexp(1.0, roots) : NAN;
  Square sum(t.rows, t.rows);
  for (int k = kTerms; k > 0; --k) sum = multiply(plus_identity(sum, (k % 2 == 0 ? -scale : scale) / k), x);
  return sum;
}

template <Square (*kOfTriangle)(Square)>
Matrices<WideComplex> by_schur_form(const KernelContext& op, Matrices<WideComplex>& inputs) {
  Square& t = inputs[0];
  if (!t.is_finite()) return {};
  Square q(t.rows, t.rows);
  std::vector<WideComplex> eigenvalues(t.rows);
  int sorted = 0;
  if (TENSORMILL_LAPACK(WideComplex, dgees, zgees)('V', 'N', nullptr, t.rows, t.data(), t.stride(), &sorted,
                                                   eigenvalues.data(), q.data(), q.stride()) != 0) {
    throw invalid_argument("The Schur decomposition did not converge");
  }
  Square result = multiply(multiply(q, kOfTriangle(t)), q.adjoint());
  // Rounding leaves a singular matrix's root this far from real.
  const bool is_real = total(result, [](WideComplex x) { return x.imag(); }) <= 1e-3 * total(result, std::identity());
  if (!is_real && kFloatTypes.contains(op.input(0).dtype())) return {};
  return {std::move(result)};
}

// f([[a, e], [0, a]]) has the derivative of f at a, in the direction e, as its upper right block.
Output block_gradient(Backprop& op) {
  const Output a = adjoint(op.input(0));
  const Output blocks = side_by_side(side_by_side(a, op.grad(), -1), side_by_side(zeros_like(a), a, -1), -2);
  const auto halves = [&](Output x, int64_t axis) {
    return apply_all("Split", {int_scalar(op.graph(), axis), x}, {{"num_split", int64_t{2}}});
  };
  return halves(halves(apply(op.node().type(), {blocks}), -2)[0], -1)[1];
}

void define_ops(OpRegistry& registry) {
  for (const auto& [name, function] : {std::pair{"MatrixSquareRoot", &by_schur_form<triangular_root>},
                                       {"MatrixLogarithm", &by_schur_form<triangular_logarithm>}}) {
    matrix_op(registry, name, {"input"}, {"output"})
        .shape([](const Inference& op) { return square_shape(op.input(0)); })
        .kernel(on_matrices(nullptr, function))
        .gradient(block_gradient);
  }
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
