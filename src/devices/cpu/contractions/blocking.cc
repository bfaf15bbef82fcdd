#include "devices/cpu/contractions/blocking.h"

#include <tuple>
#include <utility>

#include "base/thread_pool.h"

namespace tensormill::cpu {

std::vector<int64_t> multiples(int64_t count, int64_t stride) {
  std::vector<int64_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

int64_t threads_for(double cycles, int64_t max_threads) {
  return static_cast<int64_t>(std::clamp<double>(cycles / kForkCycles, 1, max_threads));
}

template <typename T>
void fill_panels(const MicroKernels<T>& kernels, Matrix<const T> b, int64_t k, int64_t n, Panels<T> to) {
  if (b.column_stride == 1) return kernels.pack({b.data, b.row_stride}, k, n, to);
  for (int64_t column = 0; column < n; column += kernels.panel_width) {
    kernels.transpose({b.from(0, column).data, b.column_stride}, std::min(kernels.panel_width, n - column), k,
                      {to.from(0, column, kernels.panel_width).data, to.row_stride});
  }
}

template <typename T>
Panels<const T> pack_panels(const MicroKernels<T>& kernels, Matrix<const T> b, int64_t k, int64_t n, T* buffer) {
  if (lies_as_panels(kernels, b, n)) return {b.data, b.row_stride, kernels.panel_width};
  fill_panels(kernels, b, k, n, panels_in(kernels, buffer, k, n));
  return panels_in<T, const T>(kernels, buffer, k, n);
}

template <typename T>
void arrange_panels(const MicroKernels<T>& kernels, Matrix<const T> b, int64_t k, int64_t n, T* arranged) {
  const int64_t parts =
      std::min(threads_for(2.0 * k * n / kernels.lanes, thread_count()), ceil_div(n, kernels.panel_width));
  parallel_for(parts, [&](int64_t part) {
    const Range columns = share(n, part, parts, kernels.panel_width);
    fill_panels(kernels, b.from(0, columns.begin), k, columns.size(),
                panels_in(kernels, arranged, k, n).from(0, columns.begin, kernels.panel_width));
  });
}

template <typename T>
void RightOperand<T>::supply(const MicroKernels<T>& kernels, PanelProduct<T>& product, int64_t k, int64_t j,
                             const Extents& whole, T* buffer) const {
  const RightOperand block = from(k, j, kernels.panel_width);
  product.b =
      ready.data != nullptr ? block.ready : pack_panels(kernels, block.matrix, product.size.k, product.size.n, buffer);
  if ((k += product.size.k) == whole.k) std::tie(k, j) = std::pair(0, j + product.size.n);
  if (j == whole.n) return;
  const auto [next, next_ready] = from(k, j, kernels.panel_width);
  product.upcoming =
      next.column_stride == 1 ? Panels<const T>{next.data, next.row_stride, kernels.panel_width} : next_ready;
}

template <typename T>
void multiply(const MicroKernels<T>& kernels, const BlockProduct<T>& product, const Extents& block, T* buffer) {
  const auto& [a, b, c, size, accumulate] = product;
  for (int64_t j = 0; j < size.n; j += block.n) {
    for (int64_t k = 0; k < size.k; k += block.k) {
      PanelProduct<T> part = {.a = {a.data, a.rows, a.columns + k},
                              .c = {c.data + j, c.rows},
                              .size = {size.m, std::min(block.n, size.n - j), std::min(block.k, size.k - k)},
                              .accumulate = accumulate || k > 0};
      b.supply(kernels, part, k, j, size, buffer);
      kernels.multiply_panels(part);
    }
  }
}

template <typename T>
void add_partial_sums(const MicroKernels<T>& kernels, Strided<const T> partial_sums, int64_t count, int64_t size,
                      T* total, int64_t max_threads) {
  if (count == 0) return;
  const int64_t parts = threads_for(4.0 * count * size / kernels.lanes, max_threads);
  parallel_for(parts, [&](int64_t part) {
    const Range range = share(size, part, parts, kAlignment / sizeof(T));
    kernels.add({partial_sums.data + range.begin, partial_sums.stride}, count, range.size(), {total + range.begin, 0});
  });
}

template void fill_panels(const MicroKernels<float>&, Matrix<const float>, int64_t, int64_t, Panels<float>);
template void fill_panels(const MicroKernels<double>&, Matrix<const double>, int64_t, int64_t, Panels<double>);
template Panels<const float> pack_panels(const MicroKernels<float>&, Matrix<const float>, int64_t, int64_t, float*);
template Panels<const double> pack_panels(const MicroKernels<double>&, Matrix<const double>, int64_t, int64_t, double*);
template void arrange_panels(const MicroKernels<float>&, Matrix<const float>, int64_t, int64_t, float*);
template void arrange_panels(const MicroKernels<double>&, Matrix<const double>, int64_t, int64_t, double*);
template struct RightOperand<float>;
template struct RightOperand<double>;
template void multiply(const MicroKernels<float>&, const BlockProduct<float>&, const Extents&, float*);
template void multiply(const MicroKernels<double>&, const BlockProduct<double>&, const Extents&, double*);
template void add_partial_sums(const MicroKernels<float>&, Strided<const float>, int64_t, int64_t, float*, int64_t);
template void add_partial_sums(const MicroKernels<double>&, Strided<const double>, int64_t, int64_t, double*, int64_t);

}  // namespace tensormill::cpu
