#include "devices/cpu/contractions/blocking.h"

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
Panels<const T> pack_panels(const MicroKernels<T>& kernels, Matrix<const T> b, int64_t k, int64_t n, T* buffer) {
  const int64_t width = std::min(kernels.panel_width, round_up(n, kernels.lanes));
  // Short rows of whole vectors are as good where they lie.
  if (b.column_stride == 1 && b.row_stride <= 2 * kernels.panel_width && n % kernels.lanes == 0) {
    return {b.data, b.row_stride, kernels.panel_width};
  }
  const Panels<T> panels = {buffer, width, (k + 1) * width};
  if (b.column_stride == 1) {
    kernels.pack({b.data, b.row_stride}, k, n, panels);
  } else {
    for (int64_t column = 0; column < n; column += width, buffer += panels.panel_stride) {
      kernels.transpose({b.from(0, column).data, b.column_stride}, std::min(width, n - column), k, {buffer, width});
    }
  }
  return {panels.data, panels.row_stride, panels.panel_stride};
}

template <typename T>
void multiply(const MicroKernels<T>& kernels, const BlockProduct<T>& product, const Extents& block, T* buffer) {
  const auto& [a, b, c, size, accumulate] = product;
  for (int64_t j = 0; j < size.n; j += block.n) {
    for (int64_t k = 0; k < size.k; k += block.k) {
      const Extents part = {size.m, std::min(block.n, size.n - j), std::min(block.k, size.k - k)};
      kernels.multiply_panels({.a = {a.data, a.rows, a.columns + k},
                               .b = pack_panels(kernels, b.from(k, j), part.k, part.n, buffer),
                               .c = {c.data + j, c.rows},
                               .size = part,
                               .accumulate = accumulate || k > 0});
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

template Panels<const float> pack_panels(const MicroKernels<float>&, Matrix<const float>, int64_t, int64_t, float*);
template Panels<const double> pack_panels(const MicroKernels<double>&, Matrix<const double>, int64_t, int64_t, double*);
template void multiply(const MicroKernels<float>&, const BlockProduct<float>&, const Extents&, float*);
template void multiply(const MicroKernels<double>&, const BlockProduct<double>&, const Extents&, double*);
template void add_partial_sums(const MicroKernels<float>&, Strided<const float>, int64_t, int64_t, float*);
template void add_partial_sums(const MicroKernels<double>&, Strided<const double>, int64_t, int64_t, double*);

}  // namespace tensormill::cpu
