// A product that skips the zeros of one operand. A ReLU's result and its gradient are about half zeros, and so are
// dropout's; one-hot rows and scanned images have more.
//
// Each run samples its operands, and so the choice depends on nothing but them. Zero times an infinity is not zero, so
// a product whose other operand is not finite is computed again in full.
#include <atomic>
#include <bit>
#include <limits>
#include <numbers>
#include <optional>

#include "base/thread_pool.h"
#include "devices/cpu/contractions/algorithms.h"
#include "devices/cpu/contractions/blocking.h"

namespace tensormill::cpu {
namespace {

constexpr int64_t kLeastRows = 16;  // To repay bringing each block of b into the first-level cache.
constexpr int64_t kLeastDepth = 32;
constexpr int64_t kLeastVectors = 8;       // In a row, whose sums must hide the latency of a multiply-add.
constexpr int64_t kLeastWork = 256 << 10;  // Multiply-adds, beside which sampling costs nothing.
constexpr int64_t kStripBytes = 256 << 10;
constexpr double kSwapCost = 0.05;  // Of transposing the result, as a share of nonzero elements.

template <typename T>
bool suits_left(const ir::Dot& dot, const MicroKernels<T>& kernels) {
  return dot.batch == 1 && dot.m >= kLeastRows && dot.k >= kLeastDepth && dot.n >= kLeastVectors * kernels.lanes &&
         dot.m * dot.n * dot.k >= kLeastWork;
}

template <typename T>
class ZeroSkipping final : public TypedContraction<T> {
 public:
  ZeroSkipping(const ir::Dot& dot, std::unique_ptr<const Contraction> full, const MicroKernels<T>& kernels,
               const Usage& usage)
      : TypedContraction<T>(kernels, usage), full_(std::move(full)) {
    const Arrangement& arrangement = full_->arrangement();
    this->set_arrangement(arrangement.bytes / sizeof(T), arrangement.form);
    this->overlay(full_->scratch_bytes());
    left_ = plan_for(dot, false);
    if (!is_arranged()) right_ = plan_for(transposed(dot), true);
  }

 private:
  using Buffers = typename TypedContraction<T>::Buffers;
  using Strip = MatrixOperands<T>;
  using TypedContraction<T>::is_arranged;
  using TypedContraction<T>::kernels_;

  // The zeros are in a, after any swap. A part takes its rows a strip at a time, through all its columns.
  struct Plan {
    ir::Dot dot;
    bool swapped;
    int64_t row_parts = 1;
    int64_t column_parts = 1;
    int64_t strip_rows = 0;
    int64_t depth = 0;  // Of a block.
    Buffers nonzeros, turned_a, packed_b, staged_c;
  };

  std::optional<Plan> plan_for(const ir::Dot& dot, bool swapped) {
    if (!suits_left(dot, kernels_)) return std::nullopt;
    const SkippingKernels<T>& skipping = kernels_.skipping;
    Plan plan = {dot, swapped};
    // Parts that share the rows each read all of b, and those that share the columns all of a.
    const int64_t threads = threads_for(0.3 * dot.m * dot.k * dot.n / kernels_.lanes, this->usage_.threads);
    if (dot.n > dot.m && dot.n >= threads * kLeastVectors * kernels_.lanes) {
      plan.column_parts = threads;
    } else {
      plan.row_parts = std::min(threads, dot.m / kLeastRows);
    }
    const int64_t parts = plan.row_parts * plan.column_parts;
    const int64_t most_rows = std::clamp<int64_t>(kStripBytes / sizeof(T) / dot.k, 128, 256);
    plan.strip_rows = round_up(even_block(ceil_div(dot.m, plan.row_parts), most_rows), kernels_.lanes);
    plan.depth = round_up(even_block(dot.k, skipping.depth), kernels_.lanes);
    const int64_t masks = plan.strip_rows * ceil_div(dot.k, plan.depth);
    plan.nonzeros = this->reserve(masks * sizeof(uint64_t) / sizeof(T), parts);
    plan.turned_a = this->reserve(dot.transpose_a ? masks * plan.depth : 0, parts);
    plan.packed_b = this->reserve(is_arranged() ? 0 : packed_size({.n = skipping.width, .k = skipping.depth}), parts);
    plan.staged_c = this->reserve(swapped ? plan.strip_rows * skipping.width : 0, parts);
    return plan;
  }

  void arrange_weights(const T* b, T* arranged) const override { full_->arrange(b, arranged); }

  void compute(const T* first, const T* second, T* result, T* scratch) const override {
    const double left = density(left_, first);
    const double right = density(right_, second);
    const bool is_done = std::min(left, right) <= kernels_.skipping.densest &&
                         (left <= right + kSwapCost ? try_skipping(*left_, first, second, result, scratch)
                                                    : try_skipping(*right_, second, first, result, scratch));
    if (!is_done) full_->run(first, second, result, scratch);
  }

  // The share of a's elements that are not zero. Steps of the golden ratio fall in line with no row or column.
  double density(const std::optional<Plan>& plan, const T* a) const {
    constexpr int kSamples = 16;
    constexpr int kLength = 16;
    if (!plan) return std::numeric_limits<double>::infinity();
    const int64_t starts = plan->dot.m * plan->dot.k - kLength;
    const auto step = static_cast<int64_t>(static_cast<double>(starts) / std::numbers::phi);
    int count = 0;
    for (int64_t i = 1; i <= kSamples; ++i) {
      uint64_t mask = 0;
      kernels_.skipping.find_nonzeros({a + i * step % starts, 0}, 1, kLength, &mask);
      count += std::popcount(mask);
    }
    return static_cast<double>(count) / (kSamples * kLength);
  }

  bool try_skipping(const Plan& plan, const T* a, const T* b, T* c, T* scratch) const {
    const ir::Dot& dot = plan.dot;
    const RightOperand<T> right = is_arranged() ? RightOperand<T>{.ready = panels_in(kernels_, b, dot.k, dot.n)}
                                                : RightOperand<T>{dense(b, dot.k, dot.n, dot.transpose_b)};
    std::atomic<bool> finite = true;
    parallel_for(plan.row_parts * plan.column_parts, [&](int64_t part) {
      const Range rows = share(dot.m, part % plan.row_parts, plan.row_parts);
      const Range columns = share(dot.n, part / plan.row_parts, plan.column_parts, kernels_.panel_width);
      for (int64_t i = rows.begin; i < rows.end && finite; i += plan.strip_rows) {
        const Strip strip = {dense(a, dot.m, dot.k, dot.transpose_a).from(i, 0),
                             right.from(0, columns.begin, kernels_.panel_width),
                             dense(c, dot.m, dot.n, plan.swapped).from(i, columns.begin),
                             {std::min(plan.strip_rows, rows.end - i), columns.size(), dot.k}};
        if (!multiply(plan, strip, scratch, part)) finite = false;
      }
    });
    return finite;
  }

  bool multiply(const Plan& plan, const Strip& strip, T* scratch, int64_t part) const {
    const auto& [a, b, c, size] = strip;
    const SkippingKernels<T>& skipping = kernels_.skipping;
    T* const turned = plan.turned_a.in(scratch, part);
    const auto block_of_a = [&](int64_t k) {
      return plan.dot.transpose_a ? Strided<const T>{turned + k * size.m, plan.depth}
                                  : Strided<const T>{strip.a.from(0, k).data, strip.a.row_stride};
    };
    auto* const nonzeros = reinterpret_cast<uint64_t*>(plan.nonzeros.in(scratch, part));
    for (int64_t k = 0; k < size.k; k += plan.depth) {
      const int64_t depth = std::min(plan.depth, size.k - k);
      if (plan.dot.transpose_a) {
        kernels_.transpose({a.from(0, k).data, a.column_stride}, depth, size.m, {turned + k * size.m, plan.depth});
      }
      skipping.find_nonzeros(block_of_a(k), size.m, depth, nonzeros + k / plan.depth * size.m);
    }

    const int64_t blocks = ceil_div(size.n, skipping.width);
    for (int64_t block = 0; block < blocks; ++block) {
      const Range columns = share(size.n, block, blocks, kernels_.panel_width);
      T* const result = c.from(0, columns.begin).data;
      const Strided<T> sums =
          plan.swapped ? Strided<T>{plan.staged_c.in(scratch, part), skipping.width} : Strided<T>{result, c.row_stride};
      for (int64_t k = 0; k < size.k; k += plan.depth) {
        const Extents extents = {size.m, columns.size(), std::min(plan.depth, size.k - k)};
        SkippingProduct<T> product = {
            .a = block_of_a(k),
            .nonzeros = nonzeros + k / plan.depth * size.m,
            .b = block_of_b(b.from(k, columns.begin, kernels_.panel_width), extents, plan.packed_b.in(scratch, part)),
            .c = sums,
            .size = extents,
            .accumulate = k > 0};
        if (k + plan.depth < size.k) {
          product.upcoming = ahead(b.from(k + plan.depth, columns.begin, kernels_.panel_width), extents);
        } else if (columns.end < size.n) {
          product.upcoming = ahead(b.from(0, columns.end, kernels_.panel_width), {.n = extents.n, .k = plan.depth});
        }
        if (!skipping.multiply(product)) return false;
      }
      if (plan.swapped) kernels_.transpose({sums.data, sums.stride}, size.m, columns.size(), {result, c.column_stride});
    }
    return true;
  }

  Panels<const T> block_of_b(const RightOperand<T>& b, const Extents& size, T* buffer) const {
    if (b.ready.data != nullptr) return b.ready;
    const int64_t stride = (size.k + 1) * kernels_.panel_width;
    fill_panels(kernels_, b.matrix, size.k, size.n, {buffer, kernels_.panel_width, stride});
    return {buffer, kernels_.panel_width, stride};
  }

  typename SkippingProduct<T>::Block ahead(const RightOperand<T>& b, const Extents& size) const {
    if (b.ready.data != nullptr) return {b.ready, size};
    if (b.matrix.column_stride == 1) return {{b.matrix.data, b.matrix.row_stride, kernels_.panel_width}, size};
    return {{b.matrix.data, b.matrix.column_stride, kernels_.panel_width}, {.n = size.k, .k = size.n}};
  }

  std::unique_ptr<const Contraction> full_;
  std::optional<Plan> left_;
  std::optional<Plan> right_;
};

}  // namespace

template <typename T>
std::unique_ptr<const Contraction> with_zero_skipping(const ir::Dot& dot, std::unique_ptr<const Contraction> full,
                                                      const MicroKernels<T>& kernels, const Usage& usage) {
  if (!suits_left(dot, kernels) && !suits_left(transposed(dot), kernels)) return full;
  return std::make_unique<ZeroSkipping<T>>(dot, std::move(full), kernels, usage);
}

template std::unique_ptr<const Contraction> with_zero_skipping(const ir::Dot&, std::unique_ptr<const Contraction>,
                                                               const MicroKernels<float>&, const Usage&);
template std::unique_ptr<const Contraction> with_zero_skipping(const ir::Dot&, std::unique_ptr<const Contraction>,
                                                               const MicroKernels<double>&, const Usage&);

}  // namespace tensormill::cpu
