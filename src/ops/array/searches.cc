// Ops whose result has a size that depends on the data, which makes them kernels.
#include <algorithm>

#include "base/tensor_rows.h"
#include "ops/array/groups.h"
#include "ops/array/rows.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

Tensor where(KernelContext& op) {
  const Tensor& input = op.input(0);
  const Tensor mask = converted(input, DType::kBool);
  const std::span<const bool> is_true = mask.elements<const bool>();
  const Tensor result(DType::kInt64, {std::ranges::count(is_true, true), input.rank()});
  if (result.size() == 0) return result;
  // Every point is written, and kept only if it is true: a branch on the mask would be mispredicted half the time.
  const int last = input.rank() - 1;
  const int64_t length = input.dims()[last];
  const int64_t* const end = result.data<int64_t>() + result.size();
  int64_t* next = result.data<int64_t>();
  Dims point(input.rank(), 0);
  for (const bool* row = is_true.data(); next != end; row += length) {
    int64_t* first = next;
    for (int64_t i = 0; i < length && next != end; ++i) {
      next[last] = i;
      next += static_cast<int64_t>(row[i]) * (last + 1);
    }
    for (int axis = 0; axis < last; ++axis) {
      for (int64_t* kept = first; kept != next; kept += last + 1) kept[axis] = point[axis];
    }
    for (int axis = last - 1; axis >= 0 && ++point[axis] == input.dims()[axis]; --axis) point[axis] = 0;
  }
  return result;
}

std::vector<Tensor> unique(KernelContext& op) {
  const DType index_dtype = op.attr<DType>("out_idx");
  const auto [groups, firsts] = group_equal_elements(op.input(0));
  std::vector results{take_rows(op.input(0), firsts), Tensor::of_integers(index_dtype, groups)};
  if (op.node().output_count() == 3) {
    Dims counts(firsts.size());
    for (const int64_t group : groups) ++counts[group];
    results.push_back(Tensor::of_integers(index_dtype, counts));
  }
  return results;
}

// With y put before x, an element of x is missing from y if its group starts after y.
std::vector<Tensor> list_difference(KernelContext& op) {
  const Tensor& x = op.input(0);
  const Tensor& y = op.input(1);
  const auto [groups, firsts] = group_equal_elements(join(x.dtype(), {y.size() + x.size()}, std::vector{y, x}));
  Dims kept;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (firsts[groups[y.size() + i]] >= y.size()) kept.push_back(i);
  }
  return {take_rows(x, kept), Tensor::of_integers(op.attr<DType>("out_idx"), kept)};
}

void define_ops(OpRegistry& registry) {
  registry.op("Where")
      .input("input: T")
      .output("index: int64")
      .attr("T", kPlainTypes, DType::kBool)
      .shape([](const Inference& op) { return Shape{kUnknown, op.input(0).rank()}; })
      .kernel(where)
      .no_gradient();

  const auto grouping = [&](const char* name, std::string_view output) -> OpDef& {
    return registry.op(name)
        .input("x: T")
        .output(output)
        .output("idx: out_idx")
        .attr("T", kRealTypes | DTypeSet{DType::kBool, DType::kString})
        .attr("out_idx", kIndexTypes, DType::kInt32);
  };
  grouping("Unique", "y: T")
      .shape([](const Inference& op) { return std::vector{Shape{kUnknown}, op.input(0).with_rank(1)}; })
      .kernel(unique);
  grouping("UniqueWithCounts", "y: T")
      .output("count: out_idx")
      .shape(
          [](const Inference& op) { return std::vector{Shape{kUnknown}, op.input(0).with_rank(1), Shape{kUnknown}}; })
      .kernel(unique);
  grouping("ListDiff", "out: T")
      .input("y: T")
      .shape([](const Inference& op) {
        for (const Shape& input : op.inputs()) input.with_rank(1);
        return std::vector(2, Shape{kUnknown});
      })
      .kernel(list_difference);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
