// Sets of integers or strings, which lie along the last axis of a dense or a sparse tensor.
#include <array>

#include "ops/array/extents.h"
#include "ops/sparse/entries.h"

namespace tensormill::ops {
namespace {

constexpr DTypeSet kMemberTypes = kSignedIntegerTypes | DTypeSet{DType::kUInt8, DType::kUInt16, DType::kString};

Sparse every_element(const Tensor& x) {
  Sparse all{Tensor(DType::kInt64, {x.size(), x.rank()}), x.reshaped({x.size()}), x.dims()};
  const Dims strides = row_major_strides(x.dims());
  for (int64_t entry = 0; entry < x.size(); ++entry) {
    for (int axis = 0; axis < x.rank(); ++axis) all.coordinate(entry, axis) = entry / strides[axis] % x.dims()[axis];
  }
  return all;
}

Sparse sets_at(const KernelContext& op, int first, bool is_sparse) {
  Sparse sets = is_sparse ? Sparse::of(op, first) : every_element(op.input(first));
  if (is_sparse) check_points(sets.shape, sets.indices, op.attr<bool>("validate_indices"));
  return sets;
}

// Integers that are ordered as the members are.
Dims ordinals(const Tensor& members) {
  if (members.dtype() != DType::kString) return members.integers();
  const std::span<const std::string> strings = members.elements<const std::string>();
  std::vector<std::string_view> sorted(strings.begin(), strings.end());
  std::ranges::sort(sorted);
  Dims result;
  for (const std::string_view string : strings)
    result.push_back(std::ranges::lower_bound(sorted, string) - sorted.begin());
  return result;
}

// One entry for each distinct member of each set that `keeps`, in order and renumbered. It is told whether the member
// is among the first `boundary` entries, and whether it is among the others.
Sparse select_members(const Sparse& sets, int64_t boundary, bool (*keeps)(bool, bool)) {
  const int last = sets.rank() - 1;
  const Sparse keyed{sets.indices.clone(), sets.values, sets.shape};
  const Dims keys = ordinals(sets.values);
  for (int64_t entry = 0; entry < sets.count(); ++entry) keyed.coordinate(entry, last) = keys[entry];
  const Dims order = sorted_order(keyed.indices);
  Dims kept;
  for (size_t first = 0, end = 0; first < order.size(); first = end) {
    while (end < order.size() && !precedes(keyed[order[first]], keyed[order[end]])) ++end;
    if (keeps(order[first] < boundary, order[end - 1] >= boundary)) kept.push_back(order[first]);
  }

  Sparse result = sets.take(kept);
  result.shape[last] = 0;
  for (int64_t entry = 0; entry < result.count(); ++entry) {
    const bool continues = entry > 0 && std::ranges::equal(result[entry].first(last), result[entry - 1].first(last));
    result.coordinate(entry, last) = continues ? result[entry - 1][last] + 1 : 0;
    result.shape[last] = std::max(result.shape[last], result[entry][last] + 1);
  }
  return result;
}

auto operation_named(std::string_view name) -> bool (*)(bool, bool) {
  if (name == "a-b") return [](bool a, bool b) { return a && !b; };
  if (name == "b-a") return [](bool a, bool b) { return b && !a; };
  if (name == "intersection") return [](bool a, bool b) { return a && b; };
  if (name == "union") return [](bool a, bool b) { return a || b; };
  throw invalid_argument("Invalid set_operation {}", name);
}

int64_t rank_of_sets(const Inference& op, int first, bool is_sparse) {
  return (is_sparse ? Shape::of_rank(SparseShape::of(op, first).rank) : op.input(first)).with_rank_at_least(2).rank();
}

std::vector<Tensor> combine(KernelContext& op, bool a_is_sparse, bool b_is_sparse) {
  const Sparse a = sets_at(op, 0, a_is_sparse);
  const Sparse b = sets_at(op, a_is_sparse ? 3 : 1, b_is_sparse);
  if (leading(a.shape, a.rank() - 1) != leading(b.shape, b.rank() - 1)) {
    throw invalid_argument("Shapes {} and {} may differ only on the last axis", to_string(a.shape), to_string(b.shape));
  }
  const Sparse both = all_entries(std::array{a, b}, a.values.dtype(), a.shape);
  return select_members(both, a.count(), operation_named(op.attr<std::string>("set_operation"))).parts();
}

Tensor set_sizes(KernelContext& op) {
  const Sparse members = select_members(sets_at(op, 0, true), 0, operation_named("union"));
  const Tensor sizes = Tensor::filled(DType::kInt32, leading(members.shape, members.rank() - 1).dims(), 0);
  for (const int64_t position : positions_in(members.shape, members.indices)) {
    ++sizes.data<int32_t>()[position / members.shape.back()];
  }
  return sizes;
}

void define_ops(OpRegistry& registry) {
  const auto operation = [&](const char* name, bool a_is_sparse, bool b_is_sparse) {
    OpDef& def = registry.op(name);
    a_is_sparse ? sparse_input(def, "set1_") : def.input("set1: T");
    b_is_sparse ? sparse_input(def, "set2_") : def.input("set2: T");
    sparse_output(def, "result_")
        .attr("set_operation: string")
        .attr("validate_indices: bool", true)
        .attr("T", kMemberTypes)
        .shape([=](const Inference& op) {
          const int64_t rank = rank_of_sets(op, 0, a_is_sparse);
          return SparseShape{.rank = merge(rank, rank_of_sets(op, a_is_sparse ? 3 : 1, b_is_sparse))}.parts();
        })
        .kernel([=](KernelContext& op) { return combine(op, a_is_sparse, b_is_sparse); })
        .no_gradient();
  };
  operation("DenseToDenseSetOperation", false, false);
  operation("DenseToSparseSetOperation", false, true);
  operation("SparseToSparseSetOperation", true, true);

  sparse_input(registry.op("SetSize"), "set_")
      .output("size: int32")
      .attr("validate_indices: bool", true)
      .attr("T", kMemberTypes)
      .shape([](const Inference& op) {
        const int64_t rank = rank_of_sets(op, 0, true);
        return rank == kUnknown ? Shape() : Shape::of_rank(rank - 1);
      })
      .kernel(set_sizes)
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
