// Products of each channel apart, with vectors along the channels and a few results in registers.
#pragma once

#include <algorithm>
#include <array>

#include "devices/cpu/contractions/micro_kernels.h"
#include "devices/cpu/contractions/simd.h"

namespace tensormill::cpu {
namespace {

// Five suit the taps of a filter's gradient, and their sums hide the latency of a multiply-add.
constexpr int kChannelTileRows = 5;

// kRows results by kVectors vectors of channels. Unless kWhole, there is one vector, of `lanes` lanes.
template <typename T, int kRows, int kVectors, bool kWhole>
[[gnu::always_inline]] inline void channel_tile(const ChannelProducts<T>& product, const T* a, const T* b, T* c,
                                                int64_t lanes) {
  const auto read = [&](const T* from, int j)
                        TENSORMILL_INLINE { return kWhole ? load(from + j * kLanes<T>) : load_first(from, lanes); };
  const auto [outer, inner] = product.terms;
  const auto results = product.results;
  std::array<std::array<Vector<T>, kVectors>, kRows> sums{};
  const auto for_each_sum = [&](auto visit) TENSORMILL_INLINE {
    unroll<kRows * kVectors>([&](auto n) TENSORMILL_INLINE { visit(n / kVectors, n % kVectors); });
  };
  for (int64_t y = 0; y < outer.count; ++y, a += outer.a_stride, b += outer.other_stride) {
    const T* a_term = a;
    const T* b_term = b;
#pragma GCC unroll 1
    for (int64_t x = 0; x < inner.count; ++x, a_term += inner.a_stride, b_term += inner.other_stride) {
      for_each_sum([&](int i, int j)
                       TENSORMILL_INLINE { sums[i][j] += read(a_term + i * results.a_stride, j) * read(b_term, j); });
    }
  }
  if (product.accumulate) {
    for_each_sum([&](int i, int j) TENSORMILL_INLINE { sums[i][j] += read(c + i * results.other_stride, j); });
  }
  for_each_sum([&](int i, int j) TENSORMILL_INLINE {
    T* const to = c + i * results.other_stride + j * kLanes<T>;
    kWhole ? store(to, sums[i][j]) : store_first(to, sums[i][j], lanes);
  });
}

template <typename T, int kRows>
void channel_tiles(const ChannelProducts<T>& product, int64_t row) {
  constexpr int kVectors = kRows <= 2 ? 4 : 2;
  const T* const a = product.a + row * product.results.a_stride;
  T* const c = product.c + row * product.results.other_stride;
  const auto [outer, inner] = product.terms;
  const T* const last = a + (outer.count - 1) * outer.a_stride + (inner.count - 1) * inner.a_stride;
  int64_t j = 0;
  for (; j + kVectors * kLanes<T> <= product.channels; j += kVectors * kLanes<T>) {
    // The pixels of a tile are too short for the hardware to learn them. These are the next tile's, in its last row.
    for (int i = kRows; i < 2 * kRows; ++i) {
      __builtin_prefetch(last + i * product.results.a_stride + j);
      __builtin_prefetch(c + i * product.results.other_stride + j, 1);
    }
    channel_tile<T, kRows, kVectors, true>(product, a + j, product.b + j, c + j, kLanes<T>);
  }
  for (; j < product.channels; j += kLanes<T>) {
    channel_tile<T, kRows, 1, false>(product, a + j, product.b + j, c + j, std::min(kLanes<T>, product.channels - j));
  }
}

template <typename T>
void multiply_channels(const ChannelProducts<T>& product) {
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&channel_tiles<T, kIndex + 1>...};
  }(std::make_integer_sequence<int, kChannelTileRows>{});

  for (int64_t row = 0; row < product.results.count; row += kChannelTileRows) {
    kTiles[std::min<int64_t>(product.results.count - row, kChannelTileRows) - 1](product, row);
  }
}

}  // namespace
}  // namespace tensormill::cpu
