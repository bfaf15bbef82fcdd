// A sequence of positions in a flat array: views, broadcasts, reductions and sliding windows are all layouts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/shape.h"

namespace tensormill::ir {

// Counts through `extents` in row-major order. The position at each count is base + sum(counter * stride).
struct Layout {
  Dims extents;
  Dims strides;  // May be zero or negative.
  int64_t base = 0;

  // 0, 1, 2, ... over these extents.
  static Layout dense(const Dims& extents) { return {extents, row_major_strides(extents)}; }

  int rank() const { return static_cast<int>(extents.size()); }
  int64_t size() const { return element_count(extents); }

  // The same sequence on the fewest axes. The methods below expect this form.
  Layout collapsed() const;

  // Whether it is 0, 1, ... count - 1.
  bool is_identity(int64_t count) const;

  // Whether every position is the same.
  bool is_uniform() const { return extents.empty() || (rank() == 1 && strides[0] == 0); }

  // False if a position may come twice.
  bool is_injective() const;

  int64_t lowest() const;
  int64_t highest() const;
  std::vector<int64_t> positions() const;

  // The same sequence over extents that split this layout's own.
  Dims strides_over(const Dims& finer) const;

  bool operator==(const Layout&) const = default;
};

// The coarsest extents that split both of two lists with one product, if there are any.
std::optional<Dims> common_refinement(const Dims& a, const Dims& b);

// The layout whose i-th position is inner[outer[i]], if one exists and is easily found.
std::optional<Layout> compose(const Layout& inner, const Layout& outer);

std::string to_string(const Layout& layout);

}  // namespace tensormill::ir
