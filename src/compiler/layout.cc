#include "compiler/layout.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/error.h"

namespace tensormill::ir {

Layout Layout::collapsed() const {
  Layout result{.base = base};
  for (int axis = 0; axis < rank(); ++axis) {
    if (extents[axis] == 1) continue;
    if (result.rank() > 0 && result.strides.back() == strides[axis] * extents[axis]) {
      result.extents.back() *= extents[axis];
      result.strides.back() = strides[axis];
    } else {
      result.extents.push_back(extents[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

bool Layout::is_identity(int64_t count) const {
  return base == 0 && size() == count && (extents.empty() || (rank() == 1 && strides[0] == 1));
}

bool Layout::is_injective() const {
  absl::InlinedVector<std::pair<int64_t, int64_t>, 6> axes;
  for (int axis = 0; axis < rank(); ++axis) {
    if (extents[axis] > 1) axes.emplace_back(std::abs(strides[axis]), extents[axis]);
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (stride <= reach) return false;
    reach += stride * (extent - 1);
  }
  return true;
}

int64_t Layout::lowest() const {
  int64_t position = base;
  for (int axis = 0; axis < rank(); ++axis) position += std::min<int64_t>(strides[axis], 0) * (extents[axis] - 1);
  return position;
}

int64_t Layout::highest() const {
  int64_t position = base;
  for (int axis = 0; axis < rank(); ++axis) position += std::max<int64_t>(strides[axis], 0) * (extents[axis] - 1);
  return position;
}

std::vector<int64_t> Layout::positions() const {
  std::vector<int64_t> result(size());
  if (result.empty()) return result;
  // Each axis repeats the positions of those after it.
  result.front() = base;
  int64_t done = 1;
  for (int axis = rank() - 1; axis >= 0; done *= extents[axis--]) {
    const int64_t stride = strides[axis];
    for (int64_t i = done, end = done * extents[axis]; i < end; ++i) result[i] = result[i - done] + stride;
  }
  return result;
}

Dims Layout::strides_over(const Dims& finer) const {
  Dims result(finer.size(), 0);
  int axis = rank() - 1;
  int64_t covered = 1;  // How much of that axis the finer axes so far make up.
  for (size_t i = finer.size(); i-- > 0 && axis >= 0;) {
    result[i] = strides[axis] * covered;
    covered *= finer[i];
    if (covered == extents[axis]) {
      --axis;
      covered = 1;
    }
  }
  return result;
}

std::optional<Dims> common_refinement(const Dims& a, const Dims& b) {
  Dims result;
  Dims left = a;
  Dims right = b;
  while (!left.empty() && !right.empty()) {
    const int64_t extent = std::min(left.back(), right.back());
    result.push_back(extent);
    for (Dims* rest : {&left, &right}) {
      if (rest->back() % extent != 0) return std::nullopt;
      if ((rest->back() /= extent) == 1) rest->pop_back();
    }
  }
  std::ranges::reverse(result);
  return result;
}

std::optional<Layout> compose(const Layout& inner, const Layout& outer) {
  if (inner.rank() <= 1) {
    const int64_t scale = inner.rank() == 0 ? 0 : inner.strides[0];
    Layout result{outer.extents, outer.strides, inner.base + outer.base * scale};
    for (int64_t& stride : result.strides) stride *= scale;
    return result.collapsed();
  }

  // An outer position is a number whose digits are inner's counters. The result is affine if no digit ever carries.
  const Dims places = row_major_strides(inner.extents);
  Layout result{.base = inner.base};
  Dims highest_digits(inner.rank());
  for (int digit = 0; digit < inner.rank(); ++digit) {
    highest_digits[digit] = outer.base / places[digit] % inner.extents[digit];
    result.base += highest_digits[digit] * inner.strides[digit];
  }
  for (int axis = outer.rank() - 1; axis >= 0; --axis) {
    int64_t extent = outer.extents[axis];
    int64_t stride = outer.strides[axis];
    if (stride < 0) return std::nullopt;
    while (extent > 1) {  // An axis that runs through several digits is split among them.
      int digit = 0;
      while (stride != 0 && places[digit] > stride) ++digit;
      const int64_t step = stride / places[digit];
      const bool fits = step * (extent - 1) < inner.extents[digit];
      const int64_t count = fits ? extent : inner.extents[digit] / step;
      highest_digits[digit] += step * (count - 1);
      if (stride % places[digit] != 0 || count < 2 || extent % count != 0) return std::nullopt;
      if (highest_digits[digit] >= inner.extents[digit]) return std::nullopt;
      result.extents.insert(result.extents.begin(), count);
      result.strides.insert(result.strides.begin(), step * inner.strides[digit]);
      extent /= count;
      stride *= count;
    }
  }
  return result.collapsed();
}

std::string to_string(const Layout& layout) {
  return fmt::format("{}*{}+{}", tensormill::to_string(layout.extents), tensormill::to_string(layout.strides),
                     layout.base);
}

}  // namespace tensormill::ir
