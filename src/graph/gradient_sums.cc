#include "graph/gradient_sums.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "graph/expression.h"
#include "graph/gradient_products.h"
#include "graph/variables.h"

namespace tensormill {
namespace {

// A few products are as quick apart, and need not keep their factors until the last one is known.
constexpr size_t kLeastJoinedProducts = 4;

Output concatenate(std::vector<Output> parts) {
  parts.push_back(int_scalar(parts.front().graph(), 0));
  return tensormill::apply("ConcatV2", std::move(parts));
}

DType held_dtype(Output handle) {
  const DType dtype = value_dtype(handle);
  if (kPlainTypes.contains(dtype)) return dtype;
  throw invalid_argument("'{}' has no gradient, since it is not the handle of one variable of numbers", handle.name());
}

Gradient sparse_sum(std::span<const Gradient> terms) {
  const bool is_wide = std::ranges::any_of(terms, [](const Gradient& g) { return g.indices.dtype() == DType::kInt64; });
  std::vector<Output> values;
  std::vector<Output> indices;
  for (const Gradient& term : terms) {
    values.push_back(term.values);
    indices.push_back(cast(term.indices, is_wide ? DType::kInt64 : DType::kInt32));
  }
  return {concatenate(std::move(values)), concatenate(std::move(indices)), terms.front().dense_shape};
}

std::vector<Output> with_products_joined(const std::vector<Output>& terms) {
  std::vector<Output> lefts;
  std::vector<Output> rights;
  std::vector<Output> others;
  for (const Output& term : terms) {
    if (is_shallow_product(term)) {
      lefts.push_back(term.node->input(0));
      rights.push_back(term.node->input(1));
    } else {
      others.push_back(term);
    }
  }
  if (lefts.size() < kLeastJoinedProducts) return terms;
  const Output left = concatenate(std::move(lefts));
  others.push_back(joined_product(left, concatenate(std::move(rights))));
  return others;
}

}  // namespace

bool carries_gradient(DType dtype) {
  return (kFloatTypes | kComplexTypes | DTypeSet{DType::kVariant, DType::kResource}).contains(dtype);
}

Output zero_gradient(Output x) {
  if (x.dtype() == DType::kResource) {
    return apply("Fill", {value_shape_of(x, DType::kInt64), constant(x.graph(), Tensor::filled(held_dtype(x), {}, 0))});
  }
  // Where the shape is known, a loop need not keep x for the sake of this.
  if (x.shape().is_known() && kPlainTypes.contains(x.dtype())) {
    return apply("Fill", {int_vector(x.graph(), x.shape().dims(), DType::kInt64), scalar_like(x, 0)});
  }
  return zeros_like(x);
}

Gradient sparse_zero_gradient(Output x, DType index_dtype) {
  const Output indices = int_vector(x.graph(), {}, index_dtype);
  const Output rows = x.dtype() == DType::kResource ? apply("ResourceGather", {x, indices}, {{"dtype", held_dtype(x)}})
                                                    : apply("GatherV2", {x, indices, int_scalar(x.graph(), 0)});
  return {zeros_like(rows), indices, value_shape_of(x)};
}

Output dense(const Gradient& gradient) {
  if (!gradient.is_sparse()) return gradient.values;
  if (!gradient.dense_shape) {
    throw invalid_argument("The sparse gradient '{}' cannot be made dense without a shape", gradient.values.name());
  }
  const Output zero = int_scalar(gradient.values.graph(), 0);
  const Output rows = apply("GatherV2", {gradient.dense_shape, zero, zero});
  return apply("UnsortedSegmentSum", {gradient.values, gradient.indices, rows});
}

Gradient sum(std::span<const Gradient> terms) {
  if (terms.size() <= 1) return terms.empty() ? Gradient() : terms.front();
  if (std::ranges::all_of(terms, &Gradient::is_sparse)) return sparse_sum(terms);
  std::vector<Output> parts;
  for (const Gradient& term : terms) parts.push_back(dense(term));
  parts = with_products_joined(parts);
  return parts.size() == 1 ? parts.front() : tensormill::apply("AddN", std::move(parts));
}

}  // namespace tensormill
