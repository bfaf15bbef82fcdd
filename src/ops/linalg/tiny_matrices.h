// What LAPACK's routines of the same purpose do, in plain loops, for the smallest matrices.
#pragma once

#include <cmath>
#include <span>
#include <utility>

#include "ops/linalg/matrices.h"

namespace tensormill::ops::tiny {

// Up to this order, the loops finish in the time that LAPACK takes to set out.
inline constexpr int kLargestOrder = 12;

// Replaces the upper triangle with the u of a = u* u. False unless it is positive definite.
template <typename T>
bool cholesky(Matrix<T>& a) {
  for (int j = 0; j < a.rows; ++j) {
    for (int i = 0; i <= j; ++i) {
      T rest = a(i, j);
      for (int k = 0; k < i; ++k) rest -= conjugate(a(k, i)) * a(k, j);
      if (i == j && !(std::real(rest) > 0)) return false;
      a(i, j) = i == j ? std::sqrt(std::real(rest)) : rest / std::real(a(i, i));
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
