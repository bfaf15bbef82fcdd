// The inner loops of a sparse matrix's product with a dense one.
#pragma once

#include <cstring>

#include "devices/cpu/contractions/micro_kernels.h"
#include "devices/cpu/contractions/simd.h"

namespace tensormill::cpu {
namespace {

// Some columns of one row, in kCount vectors of kWidth. The last starts at `last`, and may overlap the one before: all
// are loaded before any is stored, so the lanes that they share agree.
template <typename T, int kWidth, int kCount>
class RowPiece {
 public:
  [[gnu::always_inline]] RowPiece(const T* row, int64_t last) : last_(last) {
    unroll<kCount>([&](auto i) TENSORMILL_INLINE { std::memcpy(&vectors_[i], row + start_of(i), sizeof(Lanes)); });
  }

  [[gnu::always_inline]] void add(T factor, const T* row) {
    const RowPiece terms(row, last_);
    unroll<kCount>([&](auto i) TENSORMILL_INLINE { vectors_[i] += factor * terms.vectors_[i]; });
  }

  [[gnu::always_inline]] void store_to(T* row) const {
    unroll<kCount>([&](auto i) TENSORMILL_INLINE { std::memcpy(row + start_of(i), &vectors_[i], sizeof(Lanes)); });
  }

 private:
  using Lanes [[gnu::vector_size(kWidth * sizeof(T))]] = T;

  int64_t start_of(int i) const { return kCount > 1 && i == kCount - 1 ? last_ : i * int64_t{kWidth}; }

  Lanes vectors_[kCount];  // NOLINT(modernize-avoid-c-arrays): g++ drops the attribute from a template's argument.
  int64_t last_;
};

inline bool is_below(int64_t index, int64_t limit) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(limit);
}

// A run of entries in one row is summed in registers: through memory, each would wait a dozen cycles for the last.
template <typename Piece, typename T>
[[gnu::noinline]] bool add_in_runs(const EntryProduct<T>& product, int64_t last) {
  const auto [rows, columns, values, entries, b, c, b_rows, c_rows, n] = product;
  if (entries.size() == 0) return true;
  int64_t entry = entries.begin;
  for (int64_t next = rows[2 * entry]; entry != entries.end;) {
    const int64_t row = next;
    if (row < c_rows.begin || row >= c_rows.end) return false;
    Piece sums(c.row(row), last);
    do {
      if (!is_below(columns[2 * entry], b_rows)) return false;
      sums.add(values[entry], b.row(columns[2 * entry]));
    } while (++entry != entries.end && (next = rows[2 * entry]) == row);
    sums.store_to(c.row(row));
  }
  return true;
}

template <typename Piece, typename T>
[[gnu::noinline]] bool add_one_by_one(const EntryProduct<T>& product, int64_t last) {
  const auto [rows, columns, values, entries, b, c, b_rows, c_rows, n] = product;
  for (int64_t entry = entries.begin; entry != entries.end; ++entry) {
    const int64_t row = rows[2 * entry];
    const int64_t column = columns[2 * entry];
    if (row < c_rows.begin || row >= c_rows.end || !is_below(column, b_rows)) return false;
    Piece sums(c.row(row), last);
    sums.add(values[entry], b.row(column));
    sums.store_to(c.row(row));
  }
  return true;
}

// Whether neighbouring entries often share a row, by a sample. Those of a transposed matrix do not.
template <typename T>
bool has_runs(const EntryProduct<T>& product) {
  constexpr int64_t kSamples = 16;
  int64_t shared = 0;
  for (int64_t i = 0; i < kSamples && product.entries.size() > 1; ++i) {
    const int64_t* row = product.rows + 2 * (product.entries.begin + (product.entries.size() - 1) * i / kSamples);
    shared += row[0] == row[2] ? 1 : 0;
  }
  return shared >= kSamples / 4;
}

// Takes the columns in passes of kCount vectors, and what is left in narrower ones.
template <typename T, int kWidth = kLanes<T>, int kCount = 8>
bool add_entries_in_passes(EntryProduct<T> rest, bool in_runs) {
  using Piece = RowPiece<T, kWidth, kCount>;
  while (rest.n >= (kCount == 1 ? kWidth : (kCount - 1) * kWidth + 1)) {
    const int64_t columns = rest.n < kCount * kWidth ? rest.n : kCount * kWidth;
    const auto add = in_runs ? add_in_runs<Piece, T> : add_one_by_one<Piece, T>;
    if (!add(rest, columns - kWidth)) return false;
    rest.b.data += columns;
    rest.c.data += columns;
    rest.n -= columns;
  }
  if constexpr (kCount > 1) return add_entries_in_passes<T, kWidth, kCount / 2>(rest, in_runs);
  if constexpr (kCount == 1 && kWidth > 1)
    return add_entries_in_passes<T, kWidth / 2, (kWidth > 2 ? 2 : 1)>(rest, in_runs);
  return true;
}

template <typename T>
bool add_entries(const EntryProduct<T>& product) {
  return add_entries_in_passes(product, has_runs(product));
}

}  // namespace
}  // namespace tensormill::cpu
