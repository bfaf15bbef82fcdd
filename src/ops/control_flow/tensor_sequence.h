// A sequence of tensors that never changes: each edit gives a new one, which shares nearly everything with the old. So
// any number of steps and threads may hold one.
//
// It is Okasaki's skew-binary random-access list. The ends cost O(1) and an index O(log n), and nothing recurses deeper
// than log n, destructors included. An element may be unset, and a run of those takes no room: the gradient of reading
// one element is such a sequence.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/tensor.h"

namespace tensormill::ops {

class TensorSequence {
 public:
  using Combiner = std::function<Tensor(const Tensor&, const Tensor&)>;

  TensorSequence() = default;
  static TensorSequence unset(int64_t size);

  int64_t size() const { return size_; }

  // An unset element is an empty Tensor. Indices must be in range.
  Tensor operator[](int64_t index) const;
  std::vector<Tensor> elements() const;

  TensorSequence pushed(Tensor element) const;
  TensorSequence popped() const;
  TensorSequence replaced(int64_t index, Tensor element) const;

  // Element by element with a sequence of the same size. Where only one is set, that is the result.
  TensorSequence combined(const TensorSequence& other, const Combiner& combine) const;

 private:
  struct Tree;
  struct Forest;

  TensorSequence(std::shared_ptr<const Forest> forest, int64_t size) : forest_(std::move(forest)), size_(size) {}

  std::shared_ptr<const Forest> forest_;
  int64_t size_ = 0;
};

}  // namespace tensormill::ops
