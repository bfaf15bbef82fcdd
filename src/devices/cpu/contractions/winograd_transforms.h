// The changes of basis in Winograd's convolution (see winograd_convolution.cc), with vectors along the channels.
#pragma once

#include <algorithm>
#include <array>

#include "devices/cpu/contractions/micro_kernels.h"
#include "devices/cpu/contractions/simd.h"

namespace tensormill::cpu {
namespace {

// The points are p and -p for each of these, then zero if their number is even, then infinity. A search found that
// these magnitudes amplify rounding errors least, or nearly so.
template <int kPoints>
constexpr std::array<double, (kPoints - 1) / 2> magnitudes() {
  if constexpr (kPoints == 4) return {1};
  if constexpr (kPoints == 6) return {0.6875, 1.5};
  if constexpr (kPoints == 7) return {0.3125, 0.875, 1.625};
  if constexpr (kPoints == 8) return {0.5, 1, 2};
  if constexpr (kPoints == 9) return {0.25, 0.6875, 1.125, 2};
}

template <int kPoints>
constexpr double finite_point(int index) {
  constexpr auto kMagnitudes = magnitudes<kPoints>();
  return index / 2 >= kMagnitudes.size() ? 0 : kMagnitudes[index / 2] * (index % 2 == 0 ? 1 : -1);
}

// A matrix with a row for each point. The rows of p and -p differ only in the signs of their odd columns.
template <int kPoints, int kColumns>
using Basis = std::array<std::array<double, kColumns>, kPoints>;

// Evaluates a polynomial of kTerms coefficients at the points.
template <int kPoints, int kTerms>
constexpr Basis<kPoints, kTerms> kEvaluation = [] {
  Basis<kPoints, kTerms> rows{};
  for (int p = 0; p < kPoints - 1; ++p) {
    for (int k = 0; k < kTerms; ++k) rows[p][k] = k == 0 ? 1 : rows[p][k - 1] * finite_point<kPoints>(p);
  }
  rows.back().back() = 1;
  return rows;
}();

// The transpose of interpolation: each row holds the coefficients of its point's Lagrange polynomial.
template <int kPoints>
constexpr Basis<kPoints, kPoints> kInterpolation = [] {
  Basis<kPoints, kPoints> rows{};
  for (int p = 0; p < kPoints; ++p) {
    rows[p][0] = 1;
    double scale = 1;
    for (int q = 0; q < kPoints - 1; ++q) {
      if (q == p) continue;
      const double root = finite_point<kPoints>(q);
      for (int k = kPoints - 1; k >= 0; --k) rows[p][k] = (k > 0 ? rows[p][k - 1] : 0) - root * rows[p][k];
      if (p < kPoints - 1) scale *= finite_point<kPoints>(p) - root;
    }
    for (double& coefficient : rows[p]) coefficient /= scale;
  }
  return rows;
}();

template <size_t kSize>
using Line = std::array<Floats, kSize>;

// Sums start at minus zero, which the compiler may drop. Once the loops are unrolled, every weight is a constant.
constexpr Floats kEmptySum = -Floats{};

[[gnu::always_inline]] inline void add_weighted(Floats& sum, double weight, Floats value) {
  if (weight != 0) sum += static_cast<float>(weight) * value;
}

template <size_t kPoints, size_t kColumns>
[[gnu::always_inline]] inline Line<kPoints> times(const std::array<std::array<double, kColumns>, kPoints>& basis,
                                                  const Line<kColumns>& x) {
  Line<kPoints> y;
#pragma GCC unroll 16
  for (int p = 0; p < kPoints; ++p) {
    const bool paired = p / 2 < (kPoints - 1) / 2;
    if (paired && p % 2 == 1) continue;
    Line<2> sums = {kEmptySum, kEmptySum};
#pragma GCC unroll 16
    for (int k = 0; k < kColumns; ++k) add_weighted(sums[k % 2], basis[p][k], x[k]);
    y[p] = sums[0] + sums[1];
    if (paired) y[p + 1] = sums[0] - sums[1];
  }
  return y;
}

template <size_t kPoints, size_t kColumns>
[[gnu::always_inline]] inline Line<kColumns> transpose_times(
    const std::array<std::array<double, kColumns>, kPoints>& basis, const Line<kPoints>& y) {
  Line<kColumns> x;
#pragma GCC unroll 16
  for (int k = 0; k < kColumns; ++k) {
    x[k] = kEmptySum;
#pragma GCC unroll 16
    for (int p = 0; p < kPoints; ++p) {
      const bool paired = p / 2 < (kPoints - 1) / 2;
      if (paired && p % 2 == 1) continue;
      add_weighted(x[k], basis[p][k], !paired ? y[p] : k % 2 == 0 ? y[p] + y[p + 1] : y[p] - y[p + 1]);
    }
  }
  return x;
}

// Where the channels do not fill the last vector, it overlaps the one before.
template <typename Body>
[[gnu::always_inline]] inline void for_each_vector(int64_t channels, const Body& body) {
  for (int64_t first = 0; first < channels; first += kLanes<float>) body(std::min(first, channels - kLanes<float>));
}

// Point (i, j) is row j * kPoints + i, so that each instruction in the loop over i strides as little as it can.
template <const auto& kBasis>
void to_points(Square<const float> from, int64_t channels, Strided<float> to) {
  constexpr int kPoints = kBasis.size();
  constexpr int kSize = kBasis[0].size();
  const unsigned rows = (1U << from.rows.end) - (1U << from.rows.begin);
  std::array<Line<kPoints>, kSize> columns;
  for (int j = 0; j < kSize; ++j) {
    if (j < from.columns.begin || j >= from.columns.end) columns[j] = {};
  }
  for_each_vector(channels, [&](int64_t channel) TENSORMILL_INLINE {
    for (int64_t j = from.columns.begin; j < from.columns.end; ++j) {
      int64_t offset = from.origin + j * from.column_stride + channel;
      Line<kSize> column;
#pragma GCC unroll 16
      for (int i = 0; i < kSize; ++i, offset += from.row_stride) {
        column[i] = (rows >> i & 1) != 0 ? load(from.data + offset) : Floats{};
      }
      columns[j] = times(kBasis, column);
    }
#pragma GCC unroll 1
    for (int i = 0; i < kPoints; ++i) {
      Line<kSize> row;
#pragma GCC unroll 16
      for (int j = 0; j < kSize; ++j) row[j] = columns[j][i];
      const Line<kPoints> values = times(kBasis, row);
      float* point = to.row(i) + channel;
#pragma GCC unroll 16
      for (int j = 0; j < kPoints; ++j, point += kPoints * to.stride) store(point, values[j]);
    }
  });
}

template <const auto& kBasis>
bool from_points(Strided<const float> from, int64_t channels, Square<float> to) {
  constexpr int kPoints = kBasis.size();
  constexpr int kSize = kBasis[0].size();
  Floats total = {};
  for_each_vector(channels, [&](int64_t channel) TENSORMILL_INLINE {
    std::array<Line<kSize>, kPoints> rows;
#pragma GCC unroll 1
    for (int i = 0; i < kPoints; ++i) {
      const float* point = from.row(i) + channel;
      Line<kPoints> row;
#pragma GCC unroll 16
      for (int j = 0; j < kPoints; ++j, point += kPoints * from.stride) row[j] = load(point);
      rows[i] = transpose_times(kBasis, row);
    }
    for (int64_t j = 0; j < to.columns.end; ++j) {
      Line<kPoints> column;
#pragma GCC unroll 16
      for (int i = 0; i < kPoints; ++i) column[i] = rows[i][j];
      const Line<kSize> values = transpose_times(kBasis, column);
      float* top = to.data + to.origin + j * to.column_stride + channel;
      Floats sum = kEmptySum;
#pragma GCC unroll 16
      for (int i = 0; i < kSize; ++i) {
        sum += values[i];
        if (i < to.rows.end) store(top + i * to.row_stride, values[i]);
      }
      total += sum;
    }
  });
  return __builtin_isfinite(sum_lanes<float>(total));
}

template <int kOutputs, int kTaps, int kPoints = kOutputs + kTaps - 1>
constexpr WinogradTransforms kTransforms = {
    .outputs = kOutputs,
    .taps = kTaps,
    .from_input = to_points<kInterpolation<kPoints>>,
    .from_filter = to_points<kEvaluation<kPoints, kTaps>>,
    .from_output = to_points<kEvaluation<kPoints, kOutputs>>,
    .to_filter = from_points<kEvaluation<kPoints, kTaps>>,
    .to_output = from_points<kEvaluation<kPoints, kOutputs>>,
};

constexpr std::array kWinogradTransforms = {kTransforms<2, 3>, kTransforms<4, 3>, kTransforms<5, 3>, kTransforms<4, 5>,
                                            kTransforms<5, 5>};

}  // namespace
}  // namespace tensormill::cpu
