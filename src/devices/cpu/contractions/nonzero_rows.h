// Products that visit only the elements of a that are not zero, with one row of the result in vector registers.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "devices/cpu/contractions/micro_kernels.h"
#include "devices/cpu/contractions/simd.h"

namespace tensormill::cpu {
namespace {

// Each multiply-add loads its vector of b, so a block of b must stay in the first-level cache: it takes 24 KB at most.
constexpr int kSkippingVectors = 12;
constexpr int kSkippingDepth = std::min(2048 / kVectorBytes, 64);

template <typename T>
void find_nonzeros(Strided<const T> from, int64_t rows, int64_t columns, uint64_t* masks) {
  for (int64_t i = 0; i < rows; ++i) {
    const T* const row = from.row(i);
    uint64_t mask = 0;
    int64_t j = 0;
    for (; j + kLanes<T> <= columns; j += kLanes<T>) mask |= nonzero_lanes(load(row + j)) << j;
    if (j < columns) mask |= nonzero_lanes(load_first(row + j, columns - j)) << j;
    masks[i] = mask;
  }
}

template <typename T, int kVectors>
bool skip_zeros_in_rows(const SkippingProduct<T>& product) {
  const auto [a, nonzeros, b, c, size, accumulate, upcoming] = product;
  const int64_t last_lanes = size.n - (kVectors - 1) * kLanes<T>;
  std::array<Vector<T>, kVectors> sums{};
  const auto add_row_of_b = [&](T factor, int64_t k) TENSORMILL_INLINE {
    const T* const row = b.data + k * kPanelWidth<T>;
    unroll<kVectors>([&](auto j) TENSORMILL_INLINE {
      sums[j] += factor * load(row + j / kPanelVectors * b.panel_stride + j % kPanelVectors * kLanes<T>);
    });
  };

  // Zero times the block tells whether it is finite, and brings it into the cache in order.
  for (int64_t k = 0; k < size.k; ++k) add_row_of_b(0, k);
  std::array<T, kLanes<T>> last;
  store(last.data(), sums.back());
  Vector<T> total = load_first(last.data(), last_lanes);
  unroll<kVectors - 1>([&](auto j) TENSORMILL_INLINE { total += sums[j]; });
  if (nonzero_lanes(total) != 0) return false;

  const int64_t pace = (upcoming.size.k + size.m - 1) / size.m;
  for (int64_t i = 0; i < size.m; ++i) {
    for (int64_t k = i * pace; k < std::min((i + 1) * pace, upcoming.size.k); ++k) {
      for (int64_t j = 0; j < upcoming.size.n; j += kLineElements<T>) {
        __builtin_prefetch(upcoming.b.from(k, j, kPanelWidth<T>).data + j % kPanelWidth<T>, 0, 2);
      }
    }
    for (int j = 0; j < kSkippingDepth; j += kLineElements<T>) __builtin_prefetch(a.row(i + 1) + j);
    for (int j = 0; j < kVectors * kLanes<T>; j += kLineElements<T>) __builtin_prefetch(c.row(i + 1) + j, 1);

    T* const to = c.row(i);
    sums = {};
    if (accumulate) {
      unroll<kVectors - 1>([&](auto j) TENSORMILL_INLINE { sums[j] = load(to + j * kLanes<T>); });
      sums.back() = load_first(to + (kVectors - 1) * kLanes<T>, last_lanes);
    }
    for (uint64_t left = nonzeros[i]; left != 0; left &= left - 1) {
      const int64_t k = std::countr_zero(left);
      add_row_of_b(a.row(i)[k], k);
    }
    unroll<kVectors - 1>([&](auto j) TENSORMILL_INLINE { store(to + j * kLanes<T>, sums[j]); });
    store_first(to + (kVectors - 1) * kLanes<T>, sums.back(), last_lanes);
  }
  return true;
}

template <typename T>
bool skip_zeros(const SkippingProduct<T>& product) {
  static constexpr auto kWidths = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&skip_zeros_in_rows<T, kIndex + 1>...};
  }(std::make_integer_sequence<int, kSkippingVectors>{});
  return kWidths[(product.size.n - 1) / kLanes<T>](product);
}

template <typename T>
constexpr SkippingKernels<T> kSkippingKernels = {
    .width = kSkippingVectors * kLanes<T>,
    .depth = kSkippingDepth,
    // With AVX2 it breaks even at about four fifths. Other processors may load fewer vectors than they can multiply.
    .densest = kVectorBytes == 32 ? 0.67 : 0.4,
    .find_nonzeros = find_nonzeros<T>,
    .multiply = skip_zeros<T>,
};

}  // namespace
}  // namespace tensormill::cpu
