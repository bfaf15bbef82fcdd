#include "ops/control_flow/tensor_sequence.h"

#include <bit>
#include <utility>

namespace tensormill::ops {

// A complete binary tree, whose elements in pre-order run from the newest to the oldest. Null if all are unset. Within
// this file, a depth is a distance from the newest element.
struct TensorSequence::Tree {
  using Ptr = std::shared_ptr<const Tree>;

  Tensor element;
  Ptr newer;
  Ptr older;

  static Ptr make(Tensor element, Ptr newer, Ptr older) {
    return std::make_shared<const Tree>(Tree{std::move(element), std::move(newer), std::move(older)});
  }

  static const Tree& view(const Ptr& tree) {
    static const Tree kUnset;
    return tree ? *tree : kUnset;
  }

  static Tensor at(const Ptr& tree, int64_t size, int64_t depth) {
    if (!tree || depth == 0) return view(tree).element;
    const int64_t half = size / 2;
    return depth <= half ? at(tree->newer, half, depth - 1) : at(tree->older, half, depth - 1 - half);
  }

  static Ptr replace(const Ptr& tree, int64_t size, int64_t depth, Tensor element) {
    const Tree& old = view(tree);
    const int64_t half = size / 2;
    if (depth == 0) return make(std::move(element), old.newer, old.older);
    if (depth <= half) return make(old.element, replace(old.newer, half, depth - 1, std::move(element)), old.older);
    return make(old.element, old.newer, replace(old.older, half, depth - 1 - half, std::move(element)));
  }

  static Ptr zip(const Ptr& a, const Ptr& b, const Combiner& combine) {
    if (!a || !b) return a ? a : b;
    const Tensor& either = a->element ? a->element : b->element;
    return make(a->element && b->element ? combine(a->element, b->element) : either, zip(a->newer, b->newer, combine),
                zip(a->older, b->older, combine));
  }

  static void copy(const Ptr& tree, int64_t size, std::vector<Tensor>::reverse_iterator out) {
    if (!tree) return;
    *out = tree->element;
    copy(tree->newer, size / 2, out + 1);
    copy(tree->older, size / 2, out + 1 + size / 2);
  }
};

// Trees of growing size, the newest first. Only the first two may be equal, so the total size decides their sizes.
struct TensorSequence::Forest {
  using Ptr = std::shared_ptr<const Forest>;

  int64_t size;
  Tree::Ptr tree;
  Ptr rest;

  static Ptr make(int64_t size, Tree::Ptr tree, Ptr rest) {
    return std::make_shared<const Forest>(Forest{size, std::move(tree), std::move(rest)});
  }

  Ptr replace(int64_t depth, Tensor element) const {
    if (depth < size) return make(size, Tree::replace(tree, size, depth, std::move(element)), rest);
    return make(size, tree, rest->replace(depth - size, std::move(element)));
  }

  static Ptr zip(const Ptr& a, const Ptr& b, const Combiner& combine) {
    return a ? make(a->size, Tree::zip(a->tree, b->tree, combine), zip(a->rest, b->rest, combine)) : nullptr;
  }
};

TensorSequence TensorSequence::unset(int64_t size) {
  Forest::Ptr forest;
  for (int64_t left = size; left > 0; left -= forest->size) {
    forest = Forest::make(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(left) + 1)) - 1, nullptr, forest);
  }
  return {forest, size};
}

Tensor TensorSequence::operator[](int64_t index) const {
  int64_t depth = size_ - 1 - index;
  const Forest* forest = forest_.get();
  for (; depth >= forest->size; forest = forest->rest.get()) depth -= forest->size;
  return Tree::at(forest->tree, forest->size, depth);
}

std::vector<Tensor> TensorSequence::elements() const {
  std::vector<Tensor> all(size_);
  auto out = all.rbegin();
  for (const Forest* forest = forest_.get(); forest != nullptr; forest = forest->rest.get()) {
    Tree::copy(forest->tree, forest->size, out);
    out += forest->size;
  }
  return all;
}

TensorSequence TensorSequence::pushed(Tensor element) const {
  const Forest* second = forest_ ? forest_->rest.get() : nullptr;
  if (second == nullptr || second->size != forest_->size) {
    return {Forest::make(1, Tree::make(std::move(element), nullptr, nullptr), forest_), size_ + 1};
  }
  Tree::Ptr joined = Tree::make(std::move(element), forest_->tree, second->tree);
  return {Forest::make(2 * second->size + 1, std::move(joined), second->rest), size_ + 1};
}

TensorSequence TensorSequence::popped() const {
  const int64_t half = forest_->size / 2;
  if (half == 0) return {forest_->rest, size_ - 1};
  const Tree& top = Tree::view(forest_->tree);
  return {Forest::make(half, top.newer, Forest::make(half, top.older, forest_->rest)), size_ - 1};
}

TensorSequence TensorSequence::replaced(int64_t index, Tensor element) const {
  return {forest_->replace(size_ - 1 - index, std::move(element)), size_};
}

TensorSequence TensorSequence::combined(const TensorSequence& other, const Combiner& combine) const {
  return {Forest::zip(forest_, other.forest_, combine), size_};
}

}  // namespace tensormill::ops
