#include "devices/cpu/sparse_product.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "base/thread_pool.h"
#include "devices/cpu/contractions/algorithms.h"

namespace tensormill::cpu {
namespace {

// In entries times vectors: some ten microseconds, which fetching the operands from another core may well cost.
constexpr int64_t kLeastWorkOfPart = 8'000;

// A part's own copy of c must be cleared, and then read from another core.
constexpr int64_t kEntriesForEachCopiedRow = 4;

// Parts that take columns share no cache line.
constexpr int64_t kColumnGrain = 16;

bool all_parts(int64_t parts, absl::FunctionRef<bool(int64_t)> run) {
  std::atomic<bool> is_done = true;
  parallel_for(parts, [&](int64_t part) {
    if (!run(part)) is_done = false;
  });
  return is_done;
}

template <typename T>
class SparseProduct {
 public:
  SparseProduct(const EntryProduct<T>& whole, const MicroKernels<T>& kernels) : whole_(whole), kernels_(kernels) {}

  bool run() const {
    const int64_t count = whole_.entries.size();
    const int64_t work = count * (1 + (whole_.n - 1) / kernels_.lanes);
    const int64_t parts = std::clamp<int64_t>(work / kLeastWorkOfPart, 1, thread_count());
    if (parts == 1 || count < parts) return compute(whole_);
    if (by_rows(parts)) return true;
    if (whole_.n >= 2 * kColumnGrain * parts) return by_columns(parts);
    const int64_t copies = std::min(parts, count / (kEntriesForEachCopiedRow * whole_.c_rows.size()));
    return copies > 1 ? by_entries(copies) : compute(whole_);
  }

 private:
  int64_t row_of(int64_t entry) const { return whole_.rows[2 * entry]; }

  bool compute(const EntryProduct<T>& part) const {
    if (part.n == part.c.stride) {
      std::fill(part.c.row(part.c_rows.begin), part.c.row(part.c_rows.end), 0);
    } else {
      for (int64_t row = part.c_rows.begin; row < part.c_rows.end; ++row) std::fill_n(part.c.row(row), part.n, 0);
    }
    return kernels_.add_entries(part);
  }

  // Entries usually come row by row, and then each part has rows of its own. It gives up on meeting any other.
  bool by_rows(int64_t parts) const {
    constexpr int64_t kSamples = 16;
    const int64_t count = whole_.entries.size();
    for (int64_t i = 1; i < kSamples; ++i) {
      if (row_of(count * (i - 1) / kSamples) > row_of(count * i / kSamples)) return false;
    }
    std::vector<EntryProduct<T>> shares(parts, whole_);
    for (int64_t part = 1; part < parts; ++part) {
      EntryProduct<T>& previous = shares[part - 1];
      int64_t first = count * part / parts;
      const int64_t row = row_of(first);
      if (row < previous.c_rows.begin || row >= whole_.c_rows.end) return false;
      while (first > previous.entries.begin && row_of(first - 1) == row) --first;
      previous.entries.end = shares[part].entries.begin = first;
      previous.c_rows.end = shares[part].c_rows.begin = row;
    }
    return all_parts(parts, [&](int64_t part) { return compute(shares[part]); });
  }

  bool by_columns(int64_t parts) const {
    const auto boundary = [&](int64_t part) {
      return part == parts ? whole_.n : whole_.n / kColumnGrain * part / parts * kColumnGrain;
    };
    return all_parts(parts, [&](int64_t part) {
      EntryProduct<T> share = whole_;
      share.b.data += boundary(part);
      share.c.data += boundary(part);
      share.n = boundary(part + 1) - boundary(part);
      return compute(share);
    });
  }

  // Each part but the first sums into a copy of c.
  bool by_entries(int64_t parts) const {
    const int64_t count = whole_.entries.size();
    const int64_t size = whole_.c_rows.size() * whole_.n;
    const Tensor copies(dtype_of<T>, {parts - 1, size});
    const auto copy_of = [&](int64_t part) { return copies.data<T>() + (part - 1) * size; };
    const bool is_done = all_parts(parts, [&](int64_t part) {
      EntryProduct<T> share = whole_;
      share.entries = {count * part / parts, count * (part + 1) / parts};
      if (part > 0) share.c.data = copy_of(part);
      return compute(share);
    });
    for (int64_t part = 1; part < parts; ++part) kernels_.add({copy_of(part), size}, 1, size, {whole_.c.data, size});
    return is_done;
  }

  EntryProduct<T> whole_;
  const MicroKernels<T>& kernels_;
};

}  // namespace

bool multiply_sparse(const Tensor& points, int row_axis, const Tensor& values, const Tensor& b, const Tensor& c) {
  static const InstructionSet& best = *instruction_sets().front();
  const int64_t n = c.dims()[1];
  const auto multiply = [&]<typename T>(const MicroKernels<T>& kernels) {
    const EntryProduct<T> whole{.rows = points.data<int64_t>() + row_axis,
                                .columns = points.data<int64_t>() + 1 - row_axis,
                                .values = values.data<T>(),
                                .entries = {0, values.size()},
                                .b = {b.data<T>(), n},
                                .c = {c.data<T>(), n},
                                .b_rows = b.dims()[0],
                                .c_rows = {0, c.dims()[0]},
                                .n = n};
    return SparseProduct(whole, kernels).run();
  };
  return c.dtype() == DType::kFloat32 ? multiply(best.float32) : multiply(best.float64);
}

}  // namespace tensormill::cpu
