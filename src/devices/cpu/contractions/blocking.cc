#include "devices/cpu/contractions/blocking.h"

#include "base/thread_pool.h"

namespace tensormill::cpu {

std::vector<int64_t> multiples(int64_t count, int64_t stride) {
  std::vector<int64_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

int64_t threads_for(double cycles) {
  return static_cast<int64_t>(std::clamp<double>(cycles / kForkCycles, 1, thread_count()));
}

template <typename T>
void multiply(const MicroKernels<T>& kernels, const BlockProduct<T>& product, T* panel) {
  const auto [m, n, k] = product.size;
  const int64_t block_depth = even_block(k, kBlockDepth);
  for (int64_t term = 0; term < k; term += block_depth) {
    const int64_t depth = std::min(block_depth, k - term);
    for (int64_t column = 0; column < n; column += kernels.panel_width) {
      const int64_t width = std::min(kernels.panel_width, n - column);
      const Matrix<const T> b = product.b.from(term, column);
      const Strided<T> packed = {panel, round_up(width, kernels.lanes)};
      Strided<const T> rows = {packed.data, packed.stride};
      if (b.column_stride != 1) {
        kernels.transpose({b.data, b.column_stride}, width, depth, packed);
      } else if (width != packed.stride || (b.row_stride > kernels.panel_width && m > 12)) {
        kernels.pack({b.data, b.row_stride}, depth, width, packed);
      } else {
        rows = {b.data, b.row_stride};
      }
      kernels.multiply_panel({.a = {product.a.data, product.a.rows, product.a.columns + term},
                              .b = rows,
                              .c = {product.c.data + column, product.c.rows},
                              .size = {m, width, depth},
                              .accumulate = product.accumulate || term > 0});
    }
  }
}

template <typename T>
void add_partial_sums(const MicroKernels<T>& kernels, Strided<const T> partial_sums, int64_t count, int64_t size,
                      T* total) {
  if (count == 0) return;
  const int64_t parts = threads_for(4.0 * count * size / kernels.lanes);
  parallel_for(parts, [&](int64_t part) {
    const Range range = share(size, part, parts, kAlignment / sizeof(T));
    kernels.add({partial_sums.data + range.begin, partial_sums.stride}, count, range.size(), {total + range.begin, 0});
  });
}

template void multiply(const MicroKernels<float>&, const BlockProduct<float>&, float*);
template void multiply(const MicroKernels<double>&, const BlockProduct<double>&, double*);
template void add_partial_sums(const MicroKernels<float>&, Strided<const float>, int64_t, int64_t, float*);
template void add_partial_sums(const MicroKernels<double>&, Strided<const double>, int64_t, int64_t, double*);

}  // namespace tensormill::cpu
