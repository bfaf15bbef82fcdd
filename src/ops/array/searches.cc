// Ops whose result has a size that depends on the data, which makes them kernels.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/dtype_dispatch.h"
#include "base/tensor_rows.h"
#include "ops/array/rows.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

Tensor where(KernelContext& op) {
  const Tensor& input = op.input(0);
  const Tensor mask = converted(input, DType::kBool);
  const std::span<const bool> is_true = mask.elements<const bool>();
  const Tensor result(DType::kInt64, {std::ranges::count(is_true, true), input.rank()});
  const Dims strides = row_major_strides(input.dims());
  auto* coordinate = result.data<int64_t>();
  for (int64_t position = 0; position < input.size(); ++position) {
    if (!is_true[position]) continue;
    int64_t rest = position;
    for (const int64_t stride : strides) {
      *coordinate++ = rest / stride;
      rest %= stride;
    }
  }
  return result;
}

// Elements are grouped by ==, so that -0 joins 0 and each NaN stands alone.
template <typename T>
auto key_of(const T& element) {
  if constexpr (std::is_same_v<T, std::string>) {
    return std::string_view(element);
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<int64_t>(element);
  } else if constexpr (HalfPrecision<T>) {
    return static_cast<double>(static_cast<float>(element));
  } else {
    return static_cast<double>(element);
  }
}

// Numbers each element's group in order of first appearance, and gives the place of each group's first element.
template <typename T>
Dims number_groups(std::span<const T> elements, Dims& groups) {
  absl::flat_hash_map<decltype(key_of(T())), int64_t> numbers;
  // A batch of ids should not pay for rehashing, nor a long vector of few values for a huge table.
  numbers.reserve(std::min<size_t>(elements.size(), 1 << 16));
  Dims firsts;
  for (int64_t place = 0; place < std::ssize(elements); ++place) {
    const auto key = key_of(elements[place]);
    const int64_t next = std::ssize(firsts);
    // NOLINTNEXTLINE(misc-redundant-expression): NaNs stay out of the table, where they would all collide.
    groups.push_back(key == key ? numbers.try_emplace(key, next).first->second : next);
    if (groups.back() == next) firsts.push_back(place);
  }
  return firsts;
}

Dims number_groups(const Tensor& x, Dims& groups) {
  groups.reserve(x.size());
  return dispatch(x.dtype(), [&]<typename T>(std::type_identity<T>) -> Dims {
    if constexpr (Complex<T> || std::is_same_v<T, Handle>) {
      throw internal_error("Elements of {} cannot be grouped", to_string(x.dtype()));
    } else {
      return number_groups(x.elements<const T>(), groups);
    }
  });
}

std::vector<Tensor> unique(KernelContext& op) {
  const DType index_dtype = op.attr<DType>("out_idx");
  Dims groups;
  const Dims firsts = number_groups(op.input(0), groups);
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
  Dims groups;
  const Dims firsts = number_groups(join(x.dtype(), {y.size() + x.size()}, std::vector{y, x}), groups);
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
