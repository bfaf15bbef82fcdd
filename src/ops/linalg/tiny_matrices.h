// What LAPACK's routines of the same purpose do, in plain loops, for the smallest matrices.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "ops/linalg/matrices.h"

namespace tensormill::ops::tiny {

// Up to this order, the loops finish in the time that LAPACK takes to set out.
inline constexpr int kLargestOrder = 12;

inline constexpr int kLargestRotatedOrder = 5;

// Replaces the lower triangle with the l of a = l l*. False unless it is positive definite.
template <typename T>
bool cholesky(Matrix<T>& a) {
  for (int i = 0; i < a.rows; ++i) {
    for (int j = 0; j <= i; ++j) {
      T rest = a(i, j);
      for (int k = 0; k < j; ++k) rest -= a(i, k) * conjugate(a(j, k));
      if (i == j && !(std::real(rest) > 0)) return false;
      a(i, j) = i == j ? std::sqrt(std::real(rest)) : rest / std::real(a(j, j));
    }
  }
  return true;
}

// Replaces a with its packed factors. `swaps` count from one. False if a pivot is zero.
template <typename T>
bool lu(Matrix<T>& a, std::span<int> swaps) {
  const auto size = [](T x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); };
  bool is_invertible = true;
  for (int k = 0; k < a.rows; ++k) {
    int best = k;
    for (int i = k + 1; i < a.rows; ++i) best = size(a(i, k)) > size(a(best, k)) ? i : best;
    swaps[k] = best + 1;
    for (int j = 0; j < a.rows; ++j) std::swap(a(k, j), a(best, j));
    is_invertible &= a(k, k) != 0.0;
    for (int i = k + 1; i < a.rows && a(k, k) != 0.0; ++i) {
      const T factor = a(i, k) /= a(k, k);
      for (int j = k + 1; j < a.rows; ++j) a(i, j) -= factor * a(k, j);
    }
  }
  return is_invertible;
}

// Jacobi's rotations turn the columns of a square matrix until they are orthogonal, and those of v alike. Then it
// leaves a = u s v', with u in a's place. False, with a spoilt, if the matrix is near singular or its squares are out
// of range.
inline bool svd(Matrix<double>& a, std::span<double> values, Matrix<double>& v) {
  constexpr int kMostSweeps = 30;
  constexpr double kOrthogonal = 1e-30;  // The square of a cosine.
  const int n = a.rows;
  const auto column = [n](Matrix<double>& of, int j) { return std::span(&of(0, j), n); };
  const auto inner = [&](int i, int j) { return std::inner_product(&a(0, i), &a(0, i) + n, &a(0, j), 0.0); };
  for (int sweep = 0, turns = 1; std::exchange(turns, 0) > 0; ++sweep) {
    if (sweep == kMostSweeps) return false;
    // Neighbours in this order share no column, so the processor overlaps their divisions and roots.
    for (int gap = 1; gap < n; ++gap) {
      for (int step = 0; step < 2 * n; step += 2) {
        const int i = step < n ? step : step - n + 1 - n % 2;
        const int j = i + gap;
        if (j >= n) continue;
        const double left = inner(i, i);
        const double right = inner(j, j);
        const double across = inner(i, j);
        if (!(across * across > kOrthogonal * left * right)) continue;
        const double half = (right - left) / 2;
        const double tangent = across / (half + std::copysign(std::sqrt(half * half + across * across), half));
        const double cosine = 1 / std::sqrt(1 + tangent * tangent);
        for (Matrix<double>* turned : {&a, &v}) {
          const std::span<double> x = column(*turned, i);
          const std::span<double> y = column(*turned, j);
          for (int k = 0; k < n; ++k)
            x[k] = cosine * (x[k] - tangent * std::exchange(y[k], cosine * (y[k] + tangent * x[k])));
        }
        ++turns;
      }
    }
  }
  for (int j = 0; j < n; ++j) values[j] = std::sqrt(inner(j, j));
  for (int j = 0; j < n; ++j) {
    const auto largest = static_cast<int>(std::max_element(values.begin() + j, values.end()) - values.begin());
    if (largest != j) {
      std::swap(values[j], values[largest]);
      for (Matrix<double>* of : {&a, &v}) std::ranges::swap_ranges(column(*of, j), column(*of, largest));
    }
    if (!(values[j] > std::max(1e-8 * values[0], 1e-60) && values[j] < 1e60)) return false;
    for (double& x : column(a, j)) x /= values[j];
  }
  return true;
}

enum class Triangle : uint8_t { kUpper, kLower, kLowerWithUnitDiagonal };

// Replaces b with the solution of a x = b, or of a* x = b. False if the diagonal has a zero.
template <typename T>
bool solve(const Matrix<T>& a, Triangle triangle, bool is_adjoint, Matrix<T>& b) {
  const auto at = [&](int i, int j) { return is_adjoint ? conjugate(a(j, i)) : a(i, j); };
  const bool goes_down = (triangle != Triangle::kUpper) != is_adjoint;
  const auto row = [&](int step) { return goes_down ? step : a.rows - 1 - step; };
  for (int step = 0; step < a.rows; ++step) {
    const int i = row(step);
    const T diagonal = triangle == Triangle::kLowerWithUnitDiagonal ? 1 : at(i, i);
    if (diagonal == 0.0) return false;
    for (int j = 0; j < b.columns; ++j) {
      T rest = b(i, j);
      for (int earlier = 0; earlier < step; ++earlier) rest -= at(i, row(earlier)) * b(row(earlier), j);
      b(i, j) = rest / diagonal;
    }
  }
  return true;
}

// Likewise, from the factors of an invertible matrix.
template <typename T>
void solve(const Matrix<T>& packed, std::span<const int> swaps, bool is_adjoint, Matrix<T>& b) {
  const auto swap_rows = [&](int i) {
    for (int j = 0; j < b.columns; ++j) std::swap(b(i, j), b(swaps[i] - 1, j));
  };
  for (int i = 0; i < b.rows && !is_adjoint; ++i) swap_rows(i);
  solve(packed, is_adjoint ? Triangle::kUpper : Triangle::kLowerWithUnitDiagonal, is_adjoint, b);
  solve(packed, is_adjoint ? Triangle::kLowerWithUnitDiagonal : Triangle::kUpper, is_adjoint, b);
  for (int i = b.rows - 1; i >= 0 && is_adjoint; --i) swap_rows(i);
}

}  // namespace tensormill::ops::tiny
