// What the algorithms share: cutting work into parts and blocks, laying out scratch, and multiplying one block.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "devices/cpu/contractions.h"
#include "devices/cpu/contractions/micro_kernels.h"

namespace tensormill::cpu {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// The size of the fewest equal blocks, of at most about `limit`, that cover `total`.
constexpr int64_t even_block(int64_t total, int64_t limit) {
  return ceil_div(total, ceil_div(total, std::max<int64_t>(limit, 1)));
}

// One of `parts` nearly equal shares of [0, total), cut at multiples of `unit`.
constexpr Range share(int64_t total, int64_t part, int64_t parts, int64_t unit = 1) {
  const int64_t units = ceil_div(total, unit);
  return {units * part / parts * unit, std::min(total, units * (part + 1) / parts * unit)};
}

// A stride of an odd number of cache lines, whose multiples fall in different cache sets.
template <typename T>
constexpr int64_t odd_lines(int64_t elements) {
  constexpr int64_t kLine = kAlignment / sizeof(T);
  return (ceil_div(elements, kLine) | 1) * kLine;
}

// 0, stride, 2 * stride and so on.
std::vector<int64_t> multiples(int64_t count, int64_t stride);

// What it costs to hand work to other threads and wait for them.
inline constexpr double kForkCycles = 4000;

// How many threads are worth using on work of this length.
int64_t threads_for(double cycles, int64_t max_threads);

// The first number of an arrangement's form.
enum Form : uint8_t {
  kPanels,
  kPanelsOfTranspose,
  kWinogradPoints,
  kReversedFilter,
  kPairs,
  kPairsOfTranspose,
  kRounded
};

// A contraction on elements of one type, which lays out its scratch while it is constructed.
template <typename T>
class TypedContraction : public Contraction {
 public:
  size_t scratch_bytes() const final { return std::max(scratch_size_ * sizeof(T), overlay_bytes_); }
  const Arrangement& arrangement() const final { return arrangement_; }

  void arrange(const void* second, void* arranged) const final {
    arrange_weights(static_cast<const T*>(second), static_cast<T*>(arranged));
  }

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

  TypedContraction(const MicroKernels<T>& kernels, const Usage& usage) : kernels_(kernels), usage_(usage) {}

  virtual void compute(const T* first, const T* second, T* result, T* scratch) const = 0;
  virtual void arrange_weights(const T* /*weights*/, T* /*arranged*/) const {}

  // The hardware prefetches along a stride far past the end of an array. Without a gap there, it would keep taking
  // cache lines from the thread that owns the next one.
  Buffers reserve(int64_t size, int64_t parts = 1) {
    constexpr int64_t kMaxGap = (512 << 10) / sizeof(T);
    const int64_t gap = parts > 1 ? std::min(4 * size, kMaxGap) : 0;
    const Buffers buffers = {scratch_size_, round_up(size + gap, kAlignment / sizeof(T))};
    scratch_size_ += buffers.stride * parts;
    return buffers;
  }

  // Makes room for another use of the whole scratch.
  void overlay(size_t bytes) { overlay_bytes_ = std::max(overlay_bytes_, bytes); }

  void set_arrangement(int64_t size, Dims form) { arrangement_ = {align_up(size * sizeof(T)), std::move(form)}; }
  bool is_arranged() const { return arrangement_.bytes > 0; }

  const MicroKernels<T>& kernels_;
  const Usage usage_;

 private:
  Arrangement arrangement_;
  int64_t scratch_size_ = 0;
  size_t overlay_bytes_ = 0;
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

template <typename T>
Matrix<T> dense(T* data, int64_t rows, int64_t columns, bool transposed) {
  return transposed && rows > 1 && columns > 1 ? Matrix<T>{data, 1, rows} : Matrix<T>{data, columns, 1};
}

// The product b' a', whose result is the transpose of a b.
constexpr ir::Dot transposed(const ir::Dot& dot) {
  return {dot.batch, dot.n, dot.m, dot.k, !dot.transpose_b, !dot.transpose_a};
}

// A block of b fills part of the smallest second-level caches. The depth is the most terms a tile sums in one go.
inline constexpr int64_t kBlockBytes = 128 << 10;
inline constexpr int64_t kBlockDepth = 256;

// The depth and width of the blocks that b[k, n] is cut into.
template <typename T>
Extents block_of(const MicroKernels<T>& kernels, int64_t k, int64_t n, int64_t max_depth = kBlockDepth,
                 int64_t bytes = kBlockBytes) {
  const int64_t depth = std::min(k, round_up(even_block(k, max_depth), kernels.lanes));
  return {.n = round_up(even_block(n, bytes / sizeof(T) / depth), kernels.panel_width), .k = depth};
}

// The elements of the buffer that `pack_panels` needs. A spare row keeps the panels in different cache sets.
constexpr int64_t packed_size(const Extents& block) { return (block.k + 1) * block.n; }

// Whether the panels of b[k, n] are as good where they lie: its rows are short, and of whole vectors.
template <typename T>
bool lies_as_panels(const MicroKernels<T>& kernels, Matrix<const T> b, int64_t n) {
  return b.column_stride == 1 && b.row_stride <= 2 * kernels.panel_width && n % kernels.lanes == 0;
}

// Where a buffer holds the panels of a matrix of k by n.
template <typename T, typename Element>
Panels<Element> panels_in(const MicroKernels<T>& kernels, Element* buffer, int64_t k, int64_t n) {
  const int64_t width = std::min(kernels.panel_width, round_up(n, kernels.lanes));
  return {buffer, width, (k + 1) * width};
}

template <typename T>
void fill_panels(const MicroKernels<T>& kernels, Matrix<const T> b, int64_t k, int64_t n, Panels<T> to);

// The same, unless b lies as panels already.
template <typename T>
Panels<const T> pack_panels(const MicroKernels<T>& kernels, Matrix<const T> b, int64_t k, int64_t n, T* buffer);

// All of b[k, n] as panels, in `arranged_size` elements, on the thread pool.
template <typename T>
void arrange_panels(const MicroKernels<T>& kernels, Matrix<const T> b, int64_t k, int64_t n, T* arranged);

template <typename T>
int64_t arranged_size(const MicroKernels<T>& kernels, int64_t k, int64_t n) {
  return panels_in<T, T>(kernels, nullptr, k, n).panel_stride * ceil_div(n, kernels.panel_width);
}

// The right operand of a product, which gives its blocks as panels.
template <typename T>
struct RightOperand {
  Matrix<const T> matrix;
  Panels<const T> ready = {};  // In place of the matrix, if that was arranged beforehand.

  RightOperand from(int64_t k, int64_t j, int64_t panel_width) const {
    if (ready.data != nullptr) return {.ready = ready.from(k, j, panel_width)};
    return {matrix.from(k, j)};
  }

  // Gives `product` the block at (k, j), and tells it of the next: the one below, or else the first to the right.
  void supply(const MicroKernels<T>& kernels, PanelProduct<T>& product, int64_t k, int64_t j, const Extents& whole,
              T* buffer) const;
};

template <typename T>
struct MatrixOperands {
  Matrix<const T> a;
  RightOperand<T> b;
  Matrix<T> c;
  Extents size;
};

// c[m, n] = a[m, k] b[k, n], on the calling thread.
template <typename T>
struct BlockProduct {
  Gathered<T> a;
  RightOperand<T> b;
  Scattered<T> c;
  Extents size;
  bool accumulate = false;  // Adds to c.
};

template <typename T>
void multiply(const MicroKernels<T>& kernels, const BlockProduct<T>& product, const Extents& block, T* buffer);

// Adds `count` arrays of `size` elements to `total`, in order, on the thread pool.
template <typename T>
void add_partial_sums(const MicroKernels<T>& kernels, Strided<const T> partial_sums, int64_t count, int64_t size,
                      T* total, int64_t max_threads);

}  // namespace tensormill::cpu
