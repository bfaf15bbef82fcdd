// Products whose right operand stays bfloat16 in memory, and is widened in registers.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "devices/cpu/contractions/micro_kernels.h"
#include "devices/cpu/contractions/simd.h"

namespace tensormill::cpu {
namespace {

using Words = uint32_t __attribute__((vector_size(kVectorBytes)));

constexpr int kPairedTileRows = 6;
constexpr int64_t kWordsAhead = 256;  // Of a panel, to prefetch.

// kRows rows from `row`, by kPanels panels from `panel`.
template <int kRows, int kPanels>
void paired_tile(const PairedProduct& product, int64_t row, int64_t panel) {
  constexpr int64_t kWidth = kLanes<float>;
  const float* const a = product.a.row(row);
  const uint32_t* b = product.b.row(panel);
  std::array<std::array<Floats, 2 * size_t{kPanels}>, kRows> sums{};
  for (int64_t k = 0; k < product.size.k; ++k, b += kWidth) {
    unroll<kPanels>([&](auto j) TENSORMILL_INLINE {
      Words words;
      std::memcpy(&words, b + j * product.b.stride, sizeof words);
      __builtin_prefetch(b + j * product.b.stride + kWordsAhead);
      const auto low = std::bit_cast<Floats>(words << 16);
      const auto high = std::bit_cast<Floats>(words & 0xffff0000U);
      unroll<kRows>([&](auto i) TENSORMILL_INLINE {
        sums[i][2 * j] += a[i * product.a.stride + k] * low;
        sums[i][2 * j + 1] += a[i * product.a.stride + k] * high;
      });
    });
  }
  unroll<2 * kPanels * kRows>([&](auto n) TENSORMILL_INLINE {
    const int64_t column = (2 * panel + n / kRows) * kWidth;
    if (column >= product.size.n) return;
    store_first(product.c.row(row + n % kRows) + column, sums[n % kRows][n / kRows],
                std::min(kWidth, product.size.n - column));
  });
}

// Fewer rows take more panels at once, to have enough sums under way.
template <int kRows>
void paired_tiles(const PairedProduct& product, int64_t row, int64_t first_panel) {
  constexpr int kPanels = kRows == 1 ? PairedProduct::kGroup : kRows == 2 ? 2 : 1;
  for (int i = 0; i < PairedProduct::kGroup; i += kPanels) paired_tile<kRows, kPanels>(product, row, first_panel + i);
}

inline void multiply_pairs(const PairedProduct& product) {
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&paired_tiles<kIndex + 1>...};
  }(std::make_integer_sequence<int, kPairedTileRows>{});

  const int64_t m = product.size.m;
  const int64_t tiles = (m + kPairedTileRows - 1) / kPairedTileRows;
  for (int64_t panel = 0; 2 * panel * kLanes<float> < product.size.n; panel += PairedProduct::kGroup) {
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t row = m * tile / tiles;
      kTiles[m * (tile + 1) / tiles - row - 1](product, row, panel);
    }
  }
}

}  // namespace
}  // namespace tensormill::cpu
