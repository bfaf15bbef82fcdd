// Copying, transposing and adding matrices, a vector at a time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "devices/cpu/contractions/micro_kernels.h"
#include "devices/cpu/contractions/simd.h"

namespace tensormill::cpu {
namespace {

template <typename T>
void pack(Strided<const T> from, int64_t rows, int64_t columns, Panels<T> to) {
  for (int64_t i = 0; i < rows; ++i) {
    const T* source = from.row(i);
    T* target = to.data + i * to.row_stride;
    int64_t left = columns;
    for (; left >= kPanelWidth<T>; left -= kPanelWidth<T>, source += kPanelWidth<T>, target += to.panel_stride) {
      unroll<kPanelVectors>([&](auto j) { store(target + j * kLanes<T>, load(source + j * kLanes<T>)); });
    }
    for (int64_t j = 0; j < left; j += kLanes<T>) {
      store(target + j, load_first(source + j, std::min(kLanes<T>, left - j)));
    }
  }
}

template <typename T>
void add(Strided<const T> from, int64_t rows, int64_t columns, Strided<T> to) {
  for (int64_t i = 0; i < rows; ++i) {
    int64_t j = 0;
    for (; j + kLanes<T> <= columns; j += kLanes<T>) store(to.row(i) + j, load(to.row(i) + j) + load(from.row(i) + j));
    for (; j < columns; ++j) to.row(i)[j] += from.row(i)[j];
  }
}

// Up to kLanes rows and columns. Each round exchanges one bit of the row number with that bit of the lane number.
template <typename T, bool kWhole>
void transpose_square(Strided<const T> from, int64_t rows, int64_t columns, Strided<T> to) {
  std::array<Vector<T>, kLanes<T>> square;
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<T>; ++i) {
    square[i] = kWhole ? load(from.row(i)) : i < rows ? load_first(from.row(i), columns) : Vector<T>{};
  }
  unroll<std::countr_zero<uint64_t>(kLanes<T>)>([&](auto round) TENSORMILL_INLINE {
    constexpr int kBit = kLanes<T> / 2 >> round;
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<T>; ++i) {
      if ((i & kBit) != 0) continue;
      const Vector<T> upper = square[i];
      square[i] = interleave<kBit, false>(upper, square[i | kBit]);
      square[i | kBit] = interleave<kBit, true>(upper, square[i | kBit]);
    }
  });
#pragma GCC unroll 16
  for (int j = 0; j < kLanes<T>; ++j) {
    if (kWhole) {
      store(to.row(j), square[j]);
    } else if (j < columns) {
      store_first(to.row(j), square[j], rows);
    }
  }
}

// It follows the rows of the matrix whose rows lie farther apart, since the other is usually a buffer in the cache.
template <typename T>
void transpose(Strided<const T> from, int64_t rows, int64_t columns, Strided<T> to) {
  const auto move_square = [&](int64_t i, int64_t j) TENSORMILL_INLINE {
    const int64_t height = std::min(kLanes<T>, rows - i);
    const int64_t width = std::min(kLanes<T>, columns - j);
    const auto square = std::min(height, width) == kLanes<T> ? transpose_square<T, true> : transpose_square<T, false>;
    square({from.row(i) + j, from.stride}, height, width, {to.row(j) + i, to.stride});
  };
  if (to.stride <= from.stride) {
    for (int64_t i = 0; i < rows; i += kLanes<T>) {
      for (int64_t j = 0; j < columns; j += kLanes<T>) {
        if (j % kLineElements<T> == 0 && i + kLanes<T> < rows) {
          unroll<kLanes<T>>([&](auto next) { __builtin_prefetch(from.row(i + kLanes<T> + next) + j, 0, 2); });
        }
        move_square(i, j);
      }
    }
    return;
  }
  for (int64_t j = 0; j < columns; j += kLanes<T>) {
    for (int64_t i = 0; i < rows; i += kLanes<T>) {
      if (i % kLineElements<T> == 0 && j + kLanes<T> < columns) {
        unroll<kLanes<T>>([&](auto next) { __builtin_prefetch(to.row(j + kLanes<T> + next) + i, 0, 2); });
      }
      move_square(i, j);
    }
  }
}

}  // namespace
}  // namespace tensormill::cpu
