// Matrix products. A rough count of cycles chooses the kind of tile, which operand supplies the vectors, and how the
// threads share the work.
#include <array>
#include <limits>

#include "base/thread_pool.h"
#include "devices/cpu/contractions/algorithms.h"
#include "devices/cpu/contractions/blocking.h"

namespace tensormill::cpu {
namespace {

constexpr int64_t kBlockRows = 960;
constexpr int64_t kStripRows = 48;              // Of a transposed a, which is turned round a strip at a time.
constexpr int64_t kFewRows = 12;                // Too few to repay packing b.
constexpr int64_t kStreams = 16;                // The rows of an unpacked b that the hardware prefetches at once.
constexpr int64_t kFarStreams = 8;              // The same, where they lie far apart.
constexpr int64_t kCachedElements = 256 << 10;  // More of b come from beyond the second-level caches.
constexpr int64_t kInnerBlockElements = 8192;   // Of b, which inner products read again for every few rows of a.
constexpr int64_t kLeastDepthToOverrun = 48;
constexpr int64_t kInnerBlockColumns = 12;

enum Axis : uint8_t { kBatch, kRows, kColumns, kDepth };
using PerAxis = std::array<int64_t, 4>;

struct Plan {
  ir::Dot dot;                 // After any swap.
  bool swapped;                // Computes the result's transpose, b' a'.
  bool inner_products;         // Instead of panels.
  int64_t arranged_width = 0;  // Of the panels that b is arranged in beforehand, if it is.
  std::array<bool, 2> is_fresh = {};
  PerAxis parts = {1, 1, 1, 1};

  PerAxis extents() const { return {dot.batch, dot.m, dot.n, dot.k}; }
  int64_t part_count() const { return parts[kBatch] * parts[kRows] * parts[kColumns] * parts[kDepth]; }

  // Parts begin at whole vectors.
  PerAxis units(int64_t lanes) const { return {1, 1, inner_products ? 1 : std::max(lanes, arranged_width), lanes}; }

  PerAxis largest_part(int64_t lanes) const {
    PerAxis size = extents();
    for (const Axis axis : {kBatch, kRows, kColumns, kDepth}) {
      size[axis] = std::min(size[axis], round_up(ceil_div(size[axis], parts[axis]), units(lanes)[axis]));
    }
    return size;
  }

  // A vector is stored the same way whether it is transposed or not.
  bool a_runs_along_depth() const { return !dot.transpose_a || dot.m == 1; }
  bool b_runs_along_depth() const { return dot.transpose_b || dot.n == 1; }
  bool b_runs_along_columns() const { return !dot.transpose_b || dot.n == 1 || dot.k == 1; }
  bool transposes_result() const { return swapped && !inner_products && dot.m > 1 && dot.n > 1; }
};

// The elements that one part takes from other cores' caches. Loops share an array by its rows as it is stored, so those
// are the ones that a core has at hand.
double foreign_elements(const Plan& plan, int64_t lanes) {
  const PerAxis size = plan.largest_part(lanes);
  const auto of_matrix = [&](Axis rows, Axis columns, bool is_transposed) {
    const auto at_hand = static_cast<double>(plan.parts[kBatch] * plan.parts[is_transposed ? columns : rows]);
    return (1 - at_hand / static_cast<double>(plan.part_count())) * static_cast<double>(size[rows] * size[columns]);
  };
  const double of_a = plan.is_fresh[plan.swapped ? 1 : 0] ? of_matrix(kRows, kDepth, plan.dot.transpose_a) : 0;
  const double of_b = plan.is_fresh[plan.swapped ? 0 : 1] ? of_matrix(kDepth, kColumns, plan.dot.transpose_b) : 0;
  return of_a + of_b + of_matrix(kRows, kColumns, plan.swapped);
}

// For a core that starts two multiply-adds in a cycle.
double estimate_cycles(const Plan& plan, int64_t lanes) {
  constexpr double kRead = 1.5;  // Each of these is for one vector.
  constexpr double kTranspose = 3;
  constexpr double kSumLanes = 4;
  constexpr double kMerge = 8;
  constexpr double kForeign = 6;
  constexpr double kSharedRow = 400;  // For each row of the result that another thread writes to as well.
  constexpr double kOverrun = 48;     // For each row of b in memory: the hardware prefetches on into the next part.

  const auto [batch, m, n, k] = plan.largest_part(lanes);
  const auto vectors = [&](int64_t count) { return static_cast<double>(ceil_div(count, lanes)); };
  const auto transposing = [&](int64_t rows, int64_t columns) {
    return kTranspose * vectors(rows) * vectors(columns) * lanes;
  };
  double cycles = kRead * m * k / lanes;
  if (plan.inner_products) {
    const int64_t rereads = n / kInnerBlockColumns;
    cycles += (0.55 * vectors(k) + kSumLanes) * round_up(m, 4) * n + kRead * m * vectors(k) * rereads;
    cycles += plan.b_runs_along_depth() ? kRead * vectors(k) * n : transposing(k, n);
  } else {
    // A tile one vector wide waits for its loads.
    cycles += std::max(0.5 * m * std::max(vectors(n), 1.6), 4.0) * k + vectors(n) * m;
    const bool is_read_straight = plan.b_runs_along_columns() || plan.arranged_width > 0;
    cycles += (is_read_straight ? kRead * vectors(n) * k : transposing(k, n)) * ceil_div(m, kBlockRows);
    if (plan.transposes_result()) cycles += transposing(m, n);
    if (plan.parts[kColumns] > 1 && !plan.swapped) cycles += kSharedRow * m;
    const bool reads_in_place = plan.arranged_width == 0 && m <= kFewRows && plan.b_runs_along_columns();
    if (plan.parts[kColumns] > 1 && reads_in_place && plan.dot.k * plan.dot.n > kCachedElements) cycles += kOverrun * k;
  }
  cycles += kForeign * foreign_elements(plan, lanes) / lanes;
  if (plan.parts[kDepth] > 1) cycles += kMerge * m * n / lanes + kForkCycles / 4 / batch;
  return cycles * batch + (plan.part_count() > 1 ? kForkCycles : 0);
}

// Gives each prime factor of the thread count to the axis where it saves most, if it saves anything.
Plan share_between_threads(Plan plan, int64_t lanes, int64_t max_threads) {
  int64_t threads = threads_for(estimate_cycles(plan, lanes), max_threads);
  for (int64_t factor = 2; threads > 1; ++factor) {
    for (; threads % factor == 0; threads /= factor) {
      const Plan before = plan;
      for (const Axis axis : {kBatch, kRows, kColumns, kDepth}) {
        Plan split = before;
        split.parts[axis] *= factor;
        if (split.parts[axis] > ceil_div(split.extents()[axis], split.units(lanes)[axis])) continue;
        if (estimate_cycles(split, lanes) < estimate_cycles(plan, lanes)) plan = split;
      }
    }
  }
  return plan;
}

Plan choose_plan(const ir::Dot& dot, int64_t lanes, int64_t arranged_width, const Usage& usage) {
  const ir::Dot swapped = transposed(dot);
  Plan best = share_between_threads({dot, false, false, arranged_width, usage.is_fresh}, lanes, usage.threads);
  // Weights come from memory, and only their panels are prefetched.
  if (arranged_width > 0 && dot.n >= 4 * arranged_width) return best;
  for (Plan plan : {Plan{swapped, true, false}, Plan{dot, false, true}, Plan{swapped, true, true}}) {
    if (plan.inner_products && !plan.a_runs_along_depth()) continue;
    plan.is_fresh = usage.is_fresh;
    plan = share_between_threads(plan, lanes, usage.threads);
    if (estimate_cycles(plan, lanes) < estimate_cycles(best, lanes)) best = plan;
  }
  return best;
}

template <typename T>
class MatrixProduct final : public TypedContraction<T> {
 public:
  MatrixProduct(const Plan& plan, const MicroKernels<T>& kernels, const Usage& usage)
      : TypedContraction<T>(kernels, usage), plan_(plan) {
    const ir::Dot& dot = plan.dot;
    const auto [batch, m, n, k] = plan.largest_part(kernels.lanes);
    partial_sums_ = this->reserve(dot.batch * dot.m * dot.n, plan.parts[kDepth] - 1);
    if (plan.inner_products) {
      block_ = {.m = m, .n = std::min(n, kInnerBlockColumns)};
      block_.k = round_up(even_block(k, kInnerBlockElements / block_.n), kernels.lanes);
      packed_b_ = this->reserve(plan.b_runs_along_depth() ? 0 : block_.n * block_.k, plan.part_count());
      return;
    }
    const Matrix<T> a = dense<T>(nullptr, dot.m, dot.k, dot.transpose_a);
    if (plan.arranged_width > 0) {
      this->set_arrangement(arranged_size(kernels, dot.k, dot.n),
                            {dot.transpose_b ? kPanelsOfTranspose : kPanels, dot.k, dot.n});
    }
    b_in_place_ = !is_arranged() && m <= kFewRows && plan.b_runs_along_columns() && dot.n % kernels.lanes == 0 &&
                  n > kernels.panel_width;
    if (b_in_place_ && m <= 2 && k >= kFarStreams && !plan.transposes_result() && dot.k * dot.n > kCachedElements) {
      streams_b_ = true;
      a_rows_ = multiples(m, a.row_stride);
      c_rows_ = multiples(m, odd_lines<T>(n));
      staged_c_ = this->reserve(m * odd_lines<T>(n), plan.part_count());
      return;
    }
    overruns_rows_ = !is_arranged() && plan.b_runs_along_columns() && dot.n % kernels.lanes != 0 &&
                     dot.n >= kernels.lanes && dot.n <= 2 * kernels.panel_width && k >= kLeastDepthToOverrun;
    transposes_a_ = a.column_stride != 1 && n >= 128 && k >= 40;
    // Blocks are long in the direction that b is read in, and large where a is transposed again for each.
    const int64_t max_depth = b_in_place_ ? (dot.k * dot.n > kCachedElements ? kStreams : 4 * kStreams)
                              : plan.b_runs_along_columns() || is_arranged() ? kBlockDepth
                                                                             : 2 * kBlockDepth;
    block_ = block_of(kernels, k, n, max_depth, transposes_a_ ? 2 * kBlockBytes : kBlockBytes);
    stages_c_ = plan.transposes_result() || (plan.parts[kColumns] > 1 && k > block_.k);
    block_.m = even_block(m, stages_c_ ? kBlockRows / 4 : kBlockRows);
    packed_a_ = this->reserve(transposes_a_ ? kStripRows * odd_lines<T>(block_.k) : 0, plan.part_count());
    packed_b_ = this->reserve(b_in_place_ || is_arranged() ? 0 : packed_size(block_), plan.part_count());
    staged_c_ = this->reserve(stages_c_ ? block_.m * odd_lines<T>(block_.n) : 0, plan.part_count());
    a_rows_ = transposes_a_ ? multiples(kStripRows, odd_lines<T>(block_.k)) : multiples(block_.m, a.row_stride);
    a_columns_ = multiples(block_.k, transposes_a_ ? 1 : a.column_stride);
    c_rows_ = multiples(block_.m, stages_c_ ? odd_lines<T>(block_.n) : dot.n);
  }

 private:
  using Buffers = typename TypedContraction<T>::Buffers;
  using TypedContraction<T>::is_arranged;
  using TypedContraction<T>::kernels_;

  using Operands = MatrixOperands<T>;

  void arrange_weights(const T* b, T* arranged) const override {
    const ir::Dot& dot = plan_.dot;
    arrange_panels(kernels_, dense(b, dot.k, dot.n, dot.transpose_b), dot.k, dot.n, arranged);
  }

  RightOperand<T> right_operand(const T* b) const {
    const ir::Dot& dot = plan_.dot;
    if (is_arranged()) return {.ready = panels_in(kernels_, b, dot.k, dot.n)};
    return {dense(b, dot.k, dot.n, dot.transpose_b)};
  }

  void compute(const T* first, const T* second, T* result, T* scratch) const override {
    if (plan_.swapped) std::swap(first, second);
    parallel_for(plan_.part_count(), [&](int64_t part) { compute_part(part, first, second, result, scratch); });
    add_partial_sums<T>(kernels_, {partial_sums_.in(scratch), partial_sums_.stride}, plan_.parts[kDepth] - 1,
                        plan_.dot.batch * plan_.dot.m * plan_.dot.n, result, this->usage_.threads);
  }

  void compute_part(int64_t part, const T* a, const T* b, T* c, T* scratch) const {
    std::array<Range, 4> ranges;
    int64_t rest = part;
    for (const Axis axis : {kColumns, kRows, kBatch, kDepth}) {
      const int64_t index = rest % plan_.parts[axis];
      rest /= plan_.parts[axis];
      ranges[axis] = share(plan_.extents()[axis], index, plan_.parts[axis], plan_.units(kernels_.lanes)[axis]);
      if (axis == kDepth && index > 0) c = partial_sums_.in(scratch, index - 1);
    }
    const auto& [batch, rows, columns, depth] = ranges;
    const ir::Dot& dot = plan_.dot;
    for (int64_t i = batch.begin; i < batch.end; ++i) {
      const Operands operands = {
          dense(a + i * dot.m * dot.k, dot.m, dot.k, dot.transpose_a).from(rows.begin, depth.begin),
          right_operand(b + i * dot.k * dot.n).from(depth.begin, columns.begin, kernels_.panel_width),
          dense(c + i * dot.m * dot.n, dot.m, dot.n, plan_.swapped).from(rows.begin, columns.begin),
          {rows.size(), columns.size(), depth.size()}};
      if (plan_.inner_products) {
        by_inner_products(operands, packed_b_.in(scratch, part));
      } else if (streams_b_) {
        by_streams(operands, staged_c_.in(scratch, part));
      } else {
        by_panels(operands, packed_a_.in(scratch, part), packed_b_.in(scratch, part), staged_c_.in(scratch, part));
      }
    }
  }

  void by_panels(const Operands& operands, T* packed_a, T* packed_b, T* staged_c) const {
    const auto& [a, b, c, size] = operands;
    for (int64_t i = 0; i < size.m; i += block_.m) {
      for (int64_t j = 0; j < size.n; j += block_.n) {
        const int64_t m = std::min(block_.m, size.m - i);
        const int64_t n = std::min(block_.n, size.n - j);
        for (int64_t k = 0, depth = 0; k < size.k; k += depth) {
          const bool overruns = overruns_rows_ && k + 1 < size.k;
          depth = std::min(block_.k, size.k - k - (overruns ? 1 : 0));
          PanelProduct<T> product = {.a = {a.from(i, k).data, a_rows_.data(), a_columns_.data()},
                                     .c = {stages_c_ ? staged_c : c.from(i, j).data, c_rows_.data()},
                                     .size = {m, n, depth},
                                     .accumulate = k > 0};
          if (b_in_place_ || overruns) {
            product.b = {b.matrix.from(k, j).data, b.matrix.row_stride, kernels_.panel_width};
          } else {
            b.supply(kernels_, product, k, j, size, packed_b);
          }
          transposes_a_ ? multiply_strips(product, a.from(i, k), packed_a) : kernels_.multiply_panels(product);
        }
        if (plan_.transposes_result()) {
          kernels_.transpose({staged_c, odd_lines<T>(block_.n)}, m, n, {c.from(i, j).data, c.column_stride});
        } else if (stages_c_) {
          for (int64_t row = 0; row < m; ++row) std::copy_n(staged_c + c_rows_[row], n, c.from(i + row, j).data);
        }
      }
    }
  }

  // Memory delivers a few long streams fastest. So each takes its own run of b's rows, and the rest come last.
  void by_streams(const Operands& operands, T* staged_c) const {
    const auto& [a, right, c, size] = operands;
    const Matrix<const T>& b = right.matrix;
    const auto add_rows = [&](int64_t first, int64_t count, int64_t gap) {
      std::array<int64_t, kFarStreams> columns;
      for (int64_t i = 0; i < count; ++i) columns[i] = (first + i * gap) * a.column_stride;
      kernels_.multiply_panels({.a = {a.data, a_rows_.data(), columns.data()},
                                .b = {b.from(first, 0).data, gap * b.row_stride, kernels_.panel_width},
                                .c = {staged_c, c_rows_.data()},
                                .size = {size.m, size.n, count},
                                .accumulate = first > 0});
    };
    const int64_t run = size.k / kFarStreams;
    for (int64_t first = 0; first < run; ++first) add_rows(first, kFarStreams, run);
    if (size.k % kFarStreams != 0) add_rows(run * kFarStreams, size.k % kFarStreams, 1);
    for (int64_t row = 0; row < size.m; ++row) std::copy_n(staged_c + c_rows_[row], size.n, c.from(row, 0).data);
  }

  void multiply_strips(const PanelProduct<T>& product, Matrix<const T> a, T* packed_a) const {
    PanelProduct<T> strip = product;
    strip.a.data = packed_a;
    for (int64_t row = 0; row < product.size.m; row += kStripRows) {
      strip.c.rows = product.c.rows + row;
      strip.size.m = std::min(kStripRows, product.size.m - row);
      kernels_.transpose({a.from(row, 0).data, a.column_stride}, strip.size.k, strip.size.m, {packed_a, a_rows_[1]});
      // The first strip prefetches the next block of b, and the others what is to be transposed next.
      const Matrix<const T> next =
          row + kStripRows < product.size.m ? a.from(row + kStripRows, 0) : a.from(0, strip.size.k);
      if (row > 0) strip.upcoming = {next.data, a.column_stride, kernels_.panel_width};
      kernels_.multiply_panels(strip);
    }
  }

  void by_inner_products(const Operands& operands, T* packed_b) const {
    const auto& [a, right, c, size] = operands;
    const Matrix<const T>& b = right.matrix;
    for (int64_t j = 0; j < size.n; j += block_.n) {
      for (int64_t k = 0; k < size.k; k += block_.k) {
        const Extents block = {size.m, std::min(block_.n, size.n - j), std::min(block_.k, size.k - k)};
        Strided<const T> columns = {b.from(k, j).data, b.column_stride};
        if (!plan_.b_runs_along_depth()) {
          kernels_.transpose({columns.data, b.row_stride}, block.k, block.n, {packed_b, block_.k});
          columns = {packed_b, block_.k};
        }
        kernels_.inner_products({.a = {a.from(0, k).data, a.row_stride},
                                 .b = columns,
                                 .c = {c.from(0, j).data, c.row_stride},
                                 .c_column_stride = c.column_stride,
                                 .size = block,
                                 .accumulate = k > 0});
      }
    }
  }

  Plan plan_;
  Extents block_;
  std::vector<int64_t> a_rows_;
  std::vector<int64_t> a_columns_;
  std::vector<int64_t> c_rows_;
  Buffers partial_sums_;
  bool b_in_place_ = false;
  // Whether short rows of b are read in place, each with a last vector that runs on into the next. The last is packed.
  bool overruns_rows_ = false;
  bool streams_b_ = false;
  bool transposes_a_ = false;
  // Whether c is summed in the scratch: to be transposed, or because threads that share its rows would keep
  // prefetching each other's cache lines.
  bool stages_c_ = false;
  Buffers packed_a_;
  Buffers packed_b_;
  Buffers staged_c_;
};

}  // namespace

template <typename T>
std::unique_ptr<const Contraction> prepare_dot(const ir::Dot& dot, const MicroKernels<T>& kernels, const Usage& usage) {
  const bool arranges = usage.reuses_weights && dot.batch == 1 && dot.m * usage.slices > kFewRows &&
                        !lies_as_panels(kernels, dense<const T>(nullptr, dot.k, dot.n, dot.transpose_b), dot.n);
  const Plan plan = choose_plan(dot, kernels.lanes, arranges ? kernels.panel_width : 0, usage);
  return with_zero_skipping(dot, std::make_unique<MatrixProduct<T>>(plan, kernels, usage), kernels, usage);
}

template std::unique_ptr<const Contraction> prepare_dot(const ir::Dot&, const MicroKernels<float>&, const Usage&);
template std::unique_ptr<const Contraction> prepare_dot(const ir::Dot&, const MicroKernels<double>&, const Usage&);

}  // namespace tensormill::cpu
