// The inner loops of all products, as a table of functions for one instruction set. Any thread may call them. They
// touch only the elements that their arguments describe, at any alignment. Strides and offsets count elements.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace tensormill::cpu {

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

template <typename T>
struct Strided {
  T* data;
  int64_t stride;  // From one row to the next.

  T* row(int64_t index) const { return data + index * stride; }
};

// Element (i, k) is data[rows[i] + columns[k]]. A matrix, its transpose and an image's patches all have this form, so
// none of them is ever copied out.
template <typename T>
struct Gathered {
  const T* data;
  const int64_t* rows;
  const int64_t* columns;
};

// Element (i, j) is data[rows[i] + j].
template <typename T>
struct Scattered {
  T* data;
  const int64_t* rows;
};

struct Extents {
  int64_t m;
  int64_t n;
  int64_t k;
};

// Element (k, j) is data[k * row_stride + j / panel_width * panel_stride + j % panel_width]. Rows are read in whole
// vectors.
template <typename T>
struct Panels {
  T* data;
  int64_t row_stride;
  int64_t panel_stride;

  // From row k of the panel that begins at column j.
  Panels from(int64_t k, int64_t j, int64_t panel_width) const {
    return {data + k * row_stride + j / panel_width * panel_stride, row_stride, panel_stride};
  }
};

// c[m, n] = a[m, k] b[k, n]. A few rows of a stay in the first-level cache while all of b streams past them.
template <typename T>
struct PanelProduct {
  Gathered<T> a;
  Panels<const T> b;
  Scattered<T> c;
  Extents size;
  bool accumulate = false;  // Adds to c.

  // The block of b that comes next, if any. The first tiles prefetch it, while the memory is otherwise idle.
  Panels<const T> upcoming = {};
};

// c[m, n] = a[m, k] b[k, n], for one block of b, where only some elements of a are not zero.
template <typename T>
struct SkippingProduct {
  struct Block {
    Panels<const T> b;
    Extents size;
  };

  Strided<const T> a;
  const uint64_t* nonzeros;  // A bit for each element of a row.
  Panels<const T> b;         // Its row stride is the panels' width.
  Strided<T> c;
  Extents size;
  bool accumulate = false;
  Block upcoming = {};  // To prefetch.
};

template <typename T>
struct SkippingKernels {
  int64_t width;  // Of the largest block of b, as is the depth.
  int64_t depth;
  double densest;  // The largest share of nonzero elements at which skipping pays.
  void (*find_nonzeros)(Strided<const T> from, int64_t rows, int64_t columns, uint64_t* masks);
  bool (*multiply)(const SkippingProduct<T>&);  // Does nothing, and returns false, if b is not finite.
};

// c[m, n] = a[m, k] b[k, n], where b is bfloat16. Each row of `b` is a panel of two vectors' columns, with a vector of
// words for each k: the first vector's elements are their low halves, and the second's their high ones.
struct PairedProduct {
  static constexpr int kGroup = 4;  // Panels are read in whole groups of this many.

  Strided<const float> a;
  Strided<const uint32_t> b;
  Strided<float> c;
  Extents size;
};

// c[m, n] = a[m, k] b[n, k]', with vectors along k. It fills the lanes when n cannot.
template <typename T>
struct InnerProducts {
  Strided<const T> a;
  Strided<const T> b;
  Strided<T> c;
  int64_t c_column_stride;
  Extents size;
  bool accumulate = false;
  // A row of a may consist of several runs of k elements, which follow each other in b.
  int64_t runs = 1;
  int64_t run_stride = 0;
};

// For each channel apart: c[i] = the sum over x and y of a[i, y, x] b[y, x]. Channels are adjacent in each array.
template <typename T>
struct ChannelProducts {
  struct Axis {
    int64_t count;
    int64_t a_stride;
    int64_t other_stride;  // In c for the results, and in b for the terms.
  };

  const T* a;
  const T* b;
  T* c;
  int64_t channels;
  Axis results;
  std::array<Axis, 2> terms;
  bool accumulate = false;
};

// c[m, n] += a[m, k] b[k, n], where a is sparse: entry i has values[i] at (rows[2 * i], columns[2 * i]).
template <typename T>
struct EntryProduct {
  const int64_t* rows;
  const int64_t* columns;
  const T* values;
  Range entries;
  Strided<const T> b;
  Strided<T> c;
  int64_t b_rows;
  Range c_rows;  // Those that the entries may name.
  int64_t n;
};

// A square of pixels, of which only some rows and columns exist: the others read as zero, and are not written.
// Channel c of pixel (i, j) is data[origin + i * row_stride + j * column_stride + c].
template <typename T>
struct Square {
  T* data;
  int64_t origin;
  int64_t row_stride;
  int64_t column_stride;
  Range rows;
  Range columns;
};

// Between squares and their points, a row of channels for each, in Winograd's convolution of `taps` by `taps` filters
// to tiles of `outputs` by `outputs`. There must be at least a vector of channels.
struct WinogradTransforms {
  using ToPoints = void (*)(Square<const float> from, int64_t channels, Strided<float> to);
  // The square's first pixel must exist. Returns false if a value is not finite, and maybe if one is nearly so.
  using FromPoints = bool (*)(Strided<const float> from, int64_t channels, Square<float> to);

  int64_t outputs;
  int64_t taps;
  ToPoints from_input;
  ToPoints from_filter;
  ToPoints from_output;
  FromPoints to_filter;
  FromPoints to_output;
};

template <typename T>
struct MicroKernels {
  int64_t lanes;
  int64_t panel_width;

  void (*multiply_panels)(const PanelProduct<T>&);
  void (*inner_products)(const InnerProducts<T>&);
  void (*multiply_channels)(const ChannelProducts<T>&);
  bool (*add_entries)(const EntryProduct<T>&);  // Stops with false at an entry that is out of range.

  // Each reads `rows` by `columns` elements. Packing fills the last vector of each row with zeros.
  void (*pack)(Strided<const T> from, int64_t rows, int64_t columns, Panels<T> to);
  void (*transpose)(Strided<const T> from, int64_t rows, int64_t columns, Strided<T> to);
  void (*add)(Strided<const T> from, int64_t rows, int64_t columns, Strided<T> to);

  SkippingKernels<T> skipping;
  std::span<const WinogradTransforms> winograd;  // None for float64, whose users want every digit.
};

struct InstructionSet {
  const char* name;
  MicroKernels<float> float32;
  MicroKernels<double> float64;
  void (*multiply_pairs)(const PairedProduct&);
};

extern const InstructionSet kBaseline;
extern const InstructionSet kAvx2;    // On x86-64 only.
extern const InstructionSet kAvx512;  // On x86-64 only.

}  // namespace tensormill::cpu
