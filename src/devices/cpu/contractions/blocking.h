// What the algorithms share: cutting work into parts and blocks, laying out scratch, and multiplying one block.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/memory.h"
#include "devices/cpu/contractions.h"
#include "devices/cpu/contractions/micro_kernels.h"

namespace tensormill::cpu {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// The size of the fewest equal blocks, of at most about `limit`, that cover `total`.
constexpr int64_t even_block(int64_t total, int64_t limit) {
  return ceil_div(total, ceil_div(total, std::max<int64_t>(limit, 1)));
}

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

// One of `parts` nearly equal shares of [0, total), cut at multiples of `unit`.
constexpr Range share(int64_t total, int64_t part, int64_t parts, int64_t unit = 1) {
  const int64_t units = ceil_div(total, unit);
  return {units * part / parts * unit, std::min(total, units * (part + 1) / parts * unit)};
}

// 0, stride, 2 * stride and so on.
std::vector<int64_t> multiples(int64_t count, int64_t stride);

// What it costs to hand work to other threads and wait for them.
inline constexpr double kForkCycles = 4000;

// How many threads are worth using on work of this length.
int64_t threads_for(double cycles);

// A contraction on elements of one type, which lays out its scratch while it is constructed.
template <typename T>
class TypedContraction : public Contraction {
 public:
  size_t scratch_bytes() const final { return scratch_size_ * sizeof(T); }

  void run(const void* first, const void* second, void* result, void* scratch) const final {
    compute(static_cast<const T*>(first), static_cast<const T*>(second), static_cast<T*>(result),
            static_cast<T*>(scratch));
  }

 protected:
  // Aligned arrays in the scratch, one for each part of the work.
  struct Buffers {
    int64_t offset = 0;
    int64_t stride = 0;

    T* in(T* scratch, int64_t part = 0) const { return scratch + offset + part * stride; }
  };

  explicit TypedContraction(const MicroKernels<T>& kernels) : kernels_(kernels) {}

  virtual void compute(const T* first, const T* second, T* result, T* scratch) const = 0;

  Buffers reserve(int64_t size, int64_t parts = 1) {
    const Buffers buffers = {scratch_size_, round_up(size, kAlignment / sizeof(T))};
    scratch_size_ += buffers.stride * parts;
    return buffers;
  }

  const MicroKernels<T>& kernels_;

 private:
  int64_t scratch_size_ = 0;
};

// A matrix with a stride of 1 along at least one axis.
template <typename T>
struct Matrix {
  T* data;
  int64_t row_stride;
  int64_t column_stride;

  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// The most terms that a tile sums in one go.
inline constexpr int64_t kBlockDepth = 256;

// c[m, n] = a[m, k] b[k, n], on the calling thread, where a fits in the second-level cache.
template <typename T>
struct BlockProduct {
  Gathered<T> a;
  Matrix<const T> b;
  Scattered<T> c;
  Extents size;
  bool accumulate = false;  // Adds to c.
};

// The elements of the scratch that `multiply` needs.
template <typename T>
int64_t panel_size(const MicroKernels<T>& kernels, int64_t k) {
  return std::min(k, kBlockDepth) * kernels.panel_width;
}

template <typename T>
void multiply(const MicroKernels<T>& kernels, const BlockProduct<T>& product, T* panel);

// Adds `count` arrays of `size` elements to `total`, in order, on the thread pool.
template <typename T>
void add_partial_sums(const MicroKernels<T>& kernels, Strided<const T> partial_sums, int64_t count, int64_t size,
                      T* total);

}  // namespace tensormill::cpu
