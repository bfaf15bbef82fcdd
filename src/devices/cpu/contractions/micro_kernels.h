// The inner loops of all products, as a table of functions for one instruction set. Any thread may call them. They
// touch only the elements that their arguments describe, at any alignment. Strides and offsets count elements.
#pragma once

#include <cstdint>

namespace tensormill::cpu {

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

// c[m, n] = a[m, k] b[k, n], for n up to panel_width. The rows of b are read in whole vectors.
template <typename T>
struct PanelProduct {
  Gathered<T> a;
  Strided<const T> b;
  Scattered<T> c;
  Extents size;
  bool accumulate;  // Adds to c.
};

// c[m, n] = a[m, k] b[n, k]', with vectors along k. It fills the lanes when n cannot.
template <typename T>
struct InnerProducts {
  Strided<const T> a;
  Strided<const T> b;
  Strided<T> c;
  int64_t c_column_stride;
  Extents size;
  bool accumulate;
};

template <typename T>
struct MicroKernels {
  int64_t lanes;
  int64_t panel_width;

  void (*multiply_panel)(const PanelProduct<T>&);
  void (*inner_products)(const InnerProducts<T>&);

  // Each reads `rows` by `columns` elements. Packing fills the last vector of each row with zeros.
  using Move = void (*)(Strided<const T> from, int64_t rows, int64_t columns, Strided<T> to);
  Move pack;
  Move transpose;
  Move add;
};

struct InstructionSet {
  const char* name;
  MicroKernels<float> float32;
  MicroKernels<double> float64;
};

extern const InstructionSet kBaseline;
extern const InstructionSet kAvx2;    // On x86-64 only.
extern const InstructionSet kAvx512;  // On x86-64 only.

}  // namespace tensormill::cpu
