// A box within a tensor. A partitioned variable is stored as one for each part.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "base/tensor.h"

namespace tensorflow {
class TensorSliceProto;
}

namespace tensormill {

class TensorSlice {
 public:
  static constexpr int64_t kWholeAxis = -1;

  // All of a tensor.
  explicit TensorSlice(const Dims& whole);

  // A length may be kWholeAxis. Throws kInvalidArgument unless the box lies within `whole`.
  TensorSlice(Dims whole, Dims starts, Dims lengths);

  TensorSlice(const Dims& whole, const tensorflow::TensorSliceProto& proto);

  // From the notation of SaveV2 and RestoreV2: "4 6 0,2:-" is the first two rows of a 4x6 tensor, and "" is no slice.
  static std::optional<TensorSlice> parse(std::string_view text);

  const Dims& whole() const { return whole_; }
  const Dims& starts() const { return starts_; }
  const Dims& lengths() const { return lengths_; }  // As given: a key tells a whole axis from one spelled out.
  int64_t end(size_t axis) const {
    return lengths_[axis] == kWholeAxis ? whole_[axis] : starts_[axis] + lengths_[axis];
  }
  Dims dims() const;

  // The elements that this slice shares with another of the same tensor. There may be none.
  TensorSlice intersect(const TensorSlice& other) const;
  bool overlaps(const TensorSlice& other) const;

  // The key of this slice of the tensor `name` in an index. It starts with a zero byte.
  std::string key(std::string_view name) const;

 private:
  Dims whole_;
  Dims starts_;
  Dims lengths_;
};

// Whether any two of these slices of one tensor share an element.
bool any_overlap(std::vector<TensorSlice> slices);

// Copies what two slices of one tensor share, given a tensor with the elements of each.
void copy_overlap(const TensorSlice& from_slice, const Tensor& from, const TensorSlice& to_slice, const Tensor& to);

}  // namespace tensormill
