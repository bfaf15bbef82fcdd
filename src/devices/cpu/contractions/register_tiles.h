// Products that keep a tile of the result in vector registers.
#pragma once

#include <algorithm>
#include <array>

#include "devices/cpu/contractions/micro_kernels.h"
#include "devices/cpu/contractions/simd.h"

namespace tensormill::cpu {
namespace {

// A tile prefetches at most one row for this many that it multiplies, which is about as fast as memory delivers them.
constexpr int kRowsToPrefetchOne = 4;

// Three quarters of the registers hold sums, and the rest operands. Each row of a tile also takes a general
// register, and x86-64 can spare ten.
constexpr int tile_rows(int vectors) { return std::min(kRegisters * 3 / 4 / vectors, 10); }

// The kRows by kVectors tile at `row` of the panel that begins at b and c. Its last vector has `last_lanes` lanes, and
// may be the first of the next panel.
template <typename T, int kRows, int kVectors>
[[gnu::always_inline]] inline void multiply_tile(const PanelProduct<T>& product, int64_t row, const T* b, T* c,
                                                 int64_t last_lanes, Strided<const T> upcoming) {
  std::array<const T*, kRows> a;
  std::array<std::array<Vector<T>, kVectors>, kRows> sums;
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
    a[i] = product.a.data + product.a.rows[row + i];
    asm("" : "+r"(a[i]));  // Keeps the compiler from adding the two offsets anew for each element.
    sums[i] = {};
  }

  const auto step = [&](int64_t column) TENSORMILL_INLINE {
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) {
        sums[i][j] += a[i][column] * load(j < kPanelVectors ? b + j * kLanes<T> : b + product.b.panel_stride);
      }
    }
    b += product.b.row_stride;
  };
  const int64_t* column = product.a.columns;
  const int64_t* const end = column + product.size.k;
  if constexpr (kVectors >= kPanelVectors) {
    for (; end - column >= kRowsToPrefetchOne; column += kRowsToPrefetchOne, upcoming.data += upcoming.stride) {
      for (size_t i = 0; i < kPanelWidth<T>; i += kLineElements<T>) __builtin_prefetch(upcoming.data + i, 0, 2);
      unroll<kRowsToPrefetchOne>([&](auto i) TENSORMILL_INLINE { step(column[i]); });
    }
  }
#pragma GCC unroll 1
  for (; column != end; ++column) step(*column);

  const int64_t* rows = product.c.rows + row;
  const auto write = [&](auto accumulate, auto whole) TENSORMILL_INLINE {
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      T* to = c + rows[i];
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j, to += kLanes<T>) {
        if (whole || j + 1 < kVectors) {
          store(to, accumulate ? sums[i][j] + load(to) : sums[i][j]);
        } else {
          store_first(to, accumulate ? sums[i][j] + load_first(to, last_lanes) : sums[i][j], last_lanes);
        }
      }
    }
  };
  if (last_lanes < kLanes<T>) return write(product.accumulate, false);
  product.accumulate ? write(true, true) : write(false, true);
}

// Rows [first, last) of the product, kRows at a time. Its columns are whole panels, or else those of one tile.
template <typename T, int kRows, int kVectors>
void multiply_tiles(const PanelProduct<T>& product, int64_t first, int64_t last) {
  const int64_t last_lanes = std::min(product.size.n - (kVectors - 1) * kLanes<T>, kLanes<T>);
  // Adjacent rows can be fetched at any pace, so then all the strips share them.
  const Panels<const T>& upcoming = product.upcoming;
  const int64_t strips =
      std::max<int64_t>(upcoming.row_stride == kPanelWidth<T> ? product.size.m / kRows : 0, kRowsToPrefetchOne);
  const int64_t rows_in_strip = (product.size.k + strips - 1) / strips;
  const int64_t pace = (upcoming.row_stride * kRowsToPrefetchOne + strips - 1) / strips;
  for (int64_t row = first; row < last; row += kRows) {
    const bool prefetches = upcoming.data != nullptr && row / kRows < strips;
    const T* const ahead =
        prefetches ? upcoming.data + row / kRows * rows_in_strip * upcoming.row_stride : product.b.data;
    for (int64_t panel = 0; panel * kVectors * kLanes<T> < product.size.n; ++panel) {
      multiply_tile<T, kRows, kVectors>(
          product, row, product.b.data + panel * product.b.panel_stride, product.c.data + panel * kPanelWidth<T>,
          last_lanes, {ahead + (prefetches ? panel * upcoming.panel_stride : 0), prefetches ? pace : 0});
    }
  }
}

// Shares the rows evenly between the fewest tiles, because a short tile has too few sums to hide their latency.
template <typename T, int kVectors = kPanelVectors>
void multiply_rows(const PanelProduct<T>& product) {
  if constexpr (kVectors > 1 && kVectors <= kPanelVectors) {
    if (product.size.n <= (kVectors - 1) * kLanes<T>) return multiply_rows<T, kVectors - 1>(product);
  }
  constexpr int kRows = tile_rows(kVectors);
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&multiply_tiles<T, kIndex + 1, kVectors>...};
  }(std::make_integer_sequence<int, kRows>{});

  const int64_t m = product.size.m;
  const int64_t tiles = (m + kRows - 1) / kRows;
  const int64_t height = m / tiles;
  const int64_t in_taller_tiles = m % tiles * (height + 1);
  if (in_taller_tiles > 0) kTiles[height](product, 0, in_taller_tiles);
  kTiles[height - 1](product, in_taller_tiles, m);
}

// A tile one vector wide would wait for its loads, so such a remainder joins the last panel.
template <typename T>
void multiply_panels(const PanelProduct<T>& product) {
  int64_t panels = product.size.n / kPanelWidth<T>;
  const int64_t rest = product.size.n % kPanelWidth<T>;
  if (panels == 0 || rest == 0) return multiply_rows(product);
  if (rest <= kLanes<T>) --panels;
  PanelProduct<T> part = product;
  part.size.n = panels * kPanelWidth<T>;
  if (panels > 0) multiply_rows(part);
  part.b.data += panels * product.b.panel_stride;
  part.c.data += part.size.n;
  part.size.n = product.size.n - part.size.n;
  rest <= kLanes<T> ? multiply_rows<T, kPanelVectors + 1>(part) : multiply_rows(part);
}

constexpr int kInnerRows = 4;
constexpr int kInnerColumns = kRegisters == 32 ? 5 : 3;

// The tile at (row, column). Past the last row of a, it repeats that row and drops the sums.
template <typename T, int kColumns>
void inner_product_tile(const InnerProducts<T>& product, int64_t row, int64_t column) {
  const int64_t rows = std::min<int64_t>(kInnerRows, product.size.m - row);
  std::array<const T*, kInnerRows> a;
  std::array<std::array<Vector<T>, kColumns>, kInnerRows> sums{};
#pragma GCC unroll 4
  for (int i = 0; i < kInnerRows; ++i) a[i] = product.a.row(row + std::min<int64_t>(i, rows - 1));

  const T* b = product.b.row(column);
  const auto step = [&](int64_t k, auto read) TENSORMILL_INLINE {
#pragma GCC unroll 4
    for (int i = 0; i < kInnerRows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < kColumns; ++j) sums[i][j] += read(a[i] + k) * read(b + j * product.b.stride + k);
    }
  };
  for (int64_t run = 1;; ++run) {
    int64_t k = 0;
    for (; k + kLanes<T> <= product.size.k; k += kLanes<T>) step(k, [](const T* from) { return load(from); });
    if (k < product.size.k) step(k, [&](const T* from) { return load_first(from, product.size.k - k); });
    if (run == product.runs) break;
    b += product.size.k;
#pragma GCC unroll 4
    for (int i = 0; i < kInnerRows; ++i) a[i] += product.run_stride;
  }

#pragma GCC unroll 4
  for (int i = 0; i < kInnerRows; ++i) {
    if (i >= rows) break;
#pragma GCC unroll 8
    for (int j = 0; j < kColumns; ++j) {
      T& c = product.c.row(row + i)[(column + j) * product.c_column_stride];
      c = sum_lanes<T>(sums[i][j]) + (product.accumulate ? c : 0);
    }
  }
}

template <typename T>
void inner_products(const InnerProducts<T>& product) {
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&inner_product_tile<T, kIndex + 1>...};
  }(std::make_integer_sequence<int, kInnerColumns>{});

  const int64_t tiles = (product.size.n + kInnerColumns - 1) / kInnerColumns;
  const int64_t narrowest = product.size.n / tiles;
  const int64_t wider = product.size.n % tiles;
  for (int64_t row = 0; row < product.size.m; row += kInnerRows) {
    for (int64_t column = 0, left = tiles; left > 0; --left) {
      const int64_t width = narrowest + (left <= wider ? 1 : 0);
      kTiles[width - 1](product, row, column);
      column += width;
    }
  }
}

}  // namespace
}  // namespace tensormill::cpu
