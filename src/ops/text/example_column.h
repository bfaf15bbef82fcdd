// One feature of serialized examples, gathered into a column whose axes are the batch, the steps of a sequence, both
// or neither. A column then becomes a dense, sparse or ragged tensor. Everything views its inputs, for one kernel call.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <optional>

#include "formats/example.h"
#include "ops/text/elements.h"

namespace tensormill::ops::examples {

using Names = absl::InlinedVector<std::string_view, 16>;
using Entry = std::optional<std::string_view>;  // A serialized Feature or FeatureList, if an example has it.

inline constexpr int64_t kLeastExamplesOfTask = 256;

template <typename Range>
Dims followed_by(Dims dims, const Range& more) {
  dims.insert(dims.end(), more.begin(), more.end());
  return dims;
}

// Serialized examples, and what to call each in an error.
struct Batch {
  const Tensor& serialized;
  std::span<const std::string> labels;

  std::string label(int64_t row) const {
    if (row < std::ssize(labels) && !labels[row].empty()) return fmt::format("example '{}'", labels[row]);
    return serialized.rank() == 0 ? "the example" : fmt::format("example {} of the batch", row);
  }

  // For each name, its entry in each example.
  std::vector<Entry> find(const Names& names, void (*for_each_entry)(std::string_view, EntryVisitor)) const {
    const int64_t rows = serialized.size();
    absl::flat_hash_map<std::string_view, int64_t> starts(names.size());
    for (int64_t i = 0; i < std::ssize(names); ++i) starts.try_emplace(names[i], i * rows);
    std::vector<Entry> entries(names.size() * rows);
    const auto find_in = [&](int64_t row) {
      const std::string& example = strings_of(serialized)[row];
      try {
        for_each_entry(example, [&](std::string_view name, std::string_view value) {
          if (const auto start = starts.find(name); start != starts.end()) entries[start->second + row] = value;
        });
      } catch (const Error& error) {
        throw invalid_argument("{}. The bytes of {} are {}", error.what(), label(row), excerpt(example));
      }
    };
    parallel_ranges(rows, kLeastExamplesOfTask, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) find_in(row);
    });
    for (int64_t i = 0; starts.size() < names.size() && i < std::ssize(names); ++i) {  // A name was asked for twice.
      std::ranges::copy(std::span(entries).subspan(starts[names[i]], rows), entries.begin() + (i * rows));
    }
    return entries;
  }
};

class Column {
 public:
  static Column of_features(const Batch& batch, std::string_view name, DType dtype, std::span<const Entry> entries) {
    Column column(batch, name, dtype);
    column.cells_.reserve(entries.size());
    for (const Entry& entry : entries) column.add(entry ? Feature(*entry) : Feature());
    return column;
  }

  // Shorter sequences are padded with absent features.
  static Column of_sequences(const Batch& batch, std::string_view name, DType dtype, std::span<const Entry> entries) {
    Column column(batch, name, dtype);
    column.steps_ = 0;
    for (const Entry& entry : entries) {
      int64_t& length = column.lengths_.emplace_back(0);
      for_each_step(entry.value_or(""), [&](Feature /*step*/) { ++length; });
      column.steps_ = std::max(column.steps_, length);
    }
    column.dims_.push_back(column.steps_);
    for (size_t row = 0; row < entries.size(); ++row) {
      for_each_step(entries[row].value_or(""), [&](Feature step) { column.add(step); });
      column.cells_.resize((row + 1) * column.steps_);
    }
    return column;
  }

  const Dims& lengths() const { return lengths_; }

  // Each feature has exactly the elements of `shape`. An absent one takes `fallback`, unless that is empty.
  Tensor fixed(const Dims& shape, const Tensor& fallback) const {
    const int64_t size = element_count(shape);
    for (int64_t i = 0; i < std::ssize(cells_); ++i) {
      if (cells_[i].dtype() != DType::kInvalid) {
        require_size(i, shape);
      } else if (fallback.size() == 0) {
        throw invalid_argument("Feature: {} (data type: {}) is required but could not be found in {}", name_,
                               to_string(dtype_), batch_.label(i));
      }
    }
    const Tensor result(dtype_, followed_by(dims_, shape));
    parallel_ranges(std::ssize(cells_), kLeastExamplesOfTask, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (cells_[i].dtype() == DType::kInvalid) copy_elements(fallback, 0, result, i * size, size);
        cells_[i].copy_to(result, i * size);
      }
    });
    return result;
  }

  // Each feature has any number of blocks, and is filled up to the longest with the scalar `padding`.
  Tensor padded(const Dims& block, const Tensor& padding) const {
    const int64_t block_size = element_count(block);
    for (int64_t i = 0; i < std::ssize(cells_); ++i) {
      if ((block_size == 0 ? cells_[i].size() : cells_[i].size() % block_size) == 0) continue;
      throw at(
          i, fmt::format("has {} values, which is not a multiple of the shape {}", cells_[i].size(), to_string(block)));
    }
    Dims dims = dims_;
    dims.push_back(longest_ / std::max<int64_t>(block_size, 1));
    const Tensor result(dtype_, followed_by(dims, block));
    for (int64_t i = 0; i < std::ssize(cells_); ++i) {
      cells_[i].copy_to(result, i * longest_);
      for (int64_t j = cells_[i].size(); j < longest_; ++j) copy_elements(padding, 0, result, (i * longest_) + j, 1);
    }
    return result;
  }

  // Each step has exactly the elements of `shape`. Zeros follow the end of a sequence.
  Tensor stacked(const Dims& shape) const {
    for (int64_t i = 0; i < std::ssize(cells_); ++i) {
      if (i % steps_ < lengths_[i / steps_]) require_size(i, shape);
    }
    const Dims dims = followed_by(dims_, shape);
    const Tensor result = dtype_ == DType::kString ? Tensor(dtype_, dims) : Tensor::filled(dtype_, dims, 0);
    for (int64_t i = 0; i < std::ssize(cells_); ++i) cells_[i].copy_to(result, i * longest_);
    return result;
  }

  // Indices, values and shape.
  std::array<Tensor, 3> sparse() const {
    const Tensor indices(DType::kInt64, {total_, std::ssize(dims_) + 1});
    const Tensor values(dtype_, {total_});
    auto* coordinate = indices.data<int64_t>();
    for (int64_t i = 0, filled = 0; i < std::ssize(cells_); filled += cells_[i++].size()) {
      cells_[i].copy_to(values, filled);
      const int64_t row = i / steps_;
      for (int64_t j = 0; j < cells_[i].size(); ++j) {
        if (batch_.serialized.rank() > 0) *coordinate++ = row;
        if (!lengths_.empty()) *coordinate++ = i - (row * steps_);
        *coordinate++ = j;
      }
    }
    return {indices, values, Tensor::of_integers(DType::kInt64, followed_by(dims_, Dims{longest_}))};
  }

  // The values, and the row splits of each ragged axis from the outermost. A lone example is a batch of one.
  std::pair<Tensor, std::vector<Dims>> ragged() const {
    const Tensor values(dtype_, {total_});
    Dims steps{0};
    for (const int64_t length : lengths_) steps.push_back(steps.back() + length);
    Dims ends{0};
    for (int64_t i = 0; i < std::ssize(cells_); ++i) {
      if (!lengths_.empty() && i % steps_ >= lengths_[i / steps_]) continue;
      cells_[i].copy_to(values, ends.back());
      ends.push_back(ends.back() + cells_[i].size());
    }
    return {values, std::ssize(dims_) > batch_.serialized.rank() ? std::vector{steps, ends} : std::vector{ends}};
  }

 private:
  Column(const Batch& batch, std::string_view name, DType dtype)
      : batch_(batch), name_(name), dtype_(dtype), dims_(batch.serialized.dims()) {}

  void add(Feature feature) {
    if (feature.dtype() != dtype_ && feature.dtype() != DType::kInvalid) {
      throw at(std::ssize(cells_), fmt::format("holds {}, not {}", to_string(feature.dtype()), to_string(dtype_)));
    }
    longest_ = std::max(longest_, feature.size());
    total_ += feature.size();
    cells_.push_back(feature);
  }

  void require_size(int64_t cell, const Dims& shape) const {
    if (cells_[cell].size() == element_count(shape)) return;
    throw at(cell, fmt::format("has {} values, but its shape is given as {}", cells_[cell].size(), to_string(shape)));
  }

  Error at(int64_t cell, const std::string& problem) const {
    const std::string step = lengths_.empty() ? "" : fmt::format("step {} of ", cell % steps_);
    return invalid_argument("Feature '{}' in {}{} {}", name_, step, batch_.label(cell / steps_), problem);
  }

  const Batch& batch_;
  std::string_view name_;
  DType dtype_;
  Dims dims_;
  absl::InlinedVector<Feature, 1> cells_;
  Dims lengths_;  // Of the sequences, if it has any.
  int64_t steps_ = 1;
  int64_t longest_ = 0;
  int64_t total_ = 0;
};

}  // namespace tensormill::ops::examples
