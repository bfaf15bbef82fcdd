// NumPy's basic indexing, x[1, 2:8:3, ..., None], its transpose, and assignment to such a part of a variable.
#include <algorithm>
#include <array>
#include <bit>

#include "compiler/builder.h"
#include "graph/moving_slices.h"
#include "ops/array/boxes.h"
#include "ops/array/extents.h"
#include "ops/array/zeros.h"
#include "ops/math/elementwise.h"
#include "ops/state/variable_forms.h"

namespace tensormill::ops {
namespace {

constexpr std::array kMasks{"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"};

// One of the comma-separated items of a subscript. A number is empty if it is not known yet.
struct Item {
  enum class Kind : uint8_t { kRange, kIndex, kNewAxis, kEllipsis };

  Kind kind = Kind::kRange;
  std::optional<int64_t> begin;
  std::optional<int64_t> end;
  std::optional<int64_t> step = 1;
  bool omits_begin = true;
  bool omits_end = true;

  bool takes_axis() const { return kind == Kind::kRange || kind == Kind::kIndex; }
};

// The items, among which is exactly one ellipsis: a subscript without one has it at the end.
std::vector<Item> parse_items(const OpContext& op, const PartialIntegers& begin, const PartialIntegers& end,
                              const PartialIntegers& steps) {
  if (std::popcount(static_cast<uint64_t>(op.attr<int64_t>("ellipsis_mask"))) > 1) {
    throw invalid_argument("Multiple ellipses in slice spec not allowed");
  }
  std::vector<Item> items;
  for (size_t i = 0; i < begin.size(); ++i) {
    const auto has = [&](const char* mask) { return i < 64 && ((op.attr<int64_t>(mask) >> i) & 1) != 0; };
    const Item::Kind kind = has("ellipsis_mask")      ? Item::Kind::kEllipsis
                            : has("new_axis_mask")    ? Item::Kind::kNewAxis
                            : has("shrink_axis_mask") ? Item::Kind::kIndex
                                                      : Item::Kind::kRange;
    items.push_back({kind, begin[i], end[i], steps[i], has("begin_mask"), has("end_mask")});
  }
  if (std::ranges::count(items, Item::Kind::kEllipsis, &Item::kind) == 0) items.push_back({Item::Kind::kEllipsis});
  return items;
}

// What a subscript selects: a progression on each axis of the input, and the shape that the result has.
class Selection {
 public:
  Selection(const Shape& input, const std::vector<Item>& items) : input_(input) {
    const auto named = std::ranges::count_if(items, &Item::takes_axis);
    if (named > input.rank()) throw invalid_argument("{} indices are too many for shape {}", named, to_string(input));
    for (const Item& item : items) {
      if (item.takes_axis() && item.step == 0) throw invalid_argument("strides[{}] must be non-zero", axis());
      switch (item.kind) {
        case Item::Kind::kRange: take_range(item); break;
        case Item::Kind::kIndex:
          if (!item.begin) open_indices_.emplace_back(&item - items.data(), axis());
          take_index(item);
          break;
        case Item::Kind::kNewAxis: result_.push_back(1); break;
        case Item::Kind::kEllipsis:
          for (auto i = named; i < input.rank(); ++i) take_range({});
      }
    }
  }

  const Dims& result() const { return result_; }
  ir::Layout layout() const { return ir::slice_layout(input_.dims(), begin_, extents_, steps_); }

  // The layout takes each index that is not known to be zero. This is what `begin` adds to its positions, if anything.
  Value offset(const Value& begin) const {
    Value total;
    for (const auto& [item, axis] : open_indices_) {
      const int64_t extent = input_[axis];
      if (extent == 0) throw invalid_argument("slice index of dimension {} out of bounds, since it is empty", axis);
      const Value index = cast(reshape(slice(begin, {item}, {1}), {}), DType::kInt64);
      const Value ok = (index >= -extent) & (index < extent);
      check(ok, fmt::format("slice index {{}} of dimension {} out of bounds", axis), {index});
      const Value part =
          select(ok, select(index < 0, index + extent, index), 0) * row_major_strides(input_.dims())[axis];
      total = total ? total + part : part;
    }
    return total;
  }

 private:
  int axis() const { return static_cast<int>(begin_.size()); }

  void take(int64_t begin, int64_t count, int64_t step) {
    begin_.push_back(count > 0 ? begin : 0);
    extents_.push_back(count);
    steps_.push_back(step);
  }

  void take_index(const Item& item) {
    const int64_t extent = input_[axis()];
    if (item.step.value_or(1) < 0) throw invalid_argument("Only stride 1 is allowed on non-range indexing");
    const int64_t index = item.begin.value_or(0);
    if (extent != kUnknown && item.begin && (index < -extent || index >= extent)) {
      throw invalid_argument("slice index {} of dimension {} out of bounds", index, axis());
    }
    take(index < 0 && extent != kUnknown ? index + extent : index, 1, 1);
  }

  void take_range(const Item& item) {
    const int64_t extent = input_[axis()];
    if (extent == kUnknown || !item.step || !(item.begin || item.omits_begin) || !(item.end || item.omits_end)) {
      take(0, kUnknown, 1);
    } else {
      // As in Python, bounds are clamped to the whole axis, which going backwards runs from the last element to -1.
      const int64_t step = *item.step;
      const int64_t lowest = step > 0 ? 0 : -1;
      const int64_t highest = lowest + extent;
      const auto clamp = [&](int64_t bound) { return std::clamp(bound < 0 ? bound + extent : bound, lowest, highest); };
      const int64_t begin = item.omits_begin ? (step > 0 ? lowest : highest) : clamp(*item.begin);
      const int64_t end = item.omits_end ? (step > 0 ? highest : lowest) : clamp(*item.end);
      const int64_t distance = step > 0 ? end - begin : begin - end;
      take(begin, distance > 0 ? std::abs((distance - 1) / step) + 1 : 0, step);
    }
    result_.push_back(extents_.back());
  }

  Shape input_;
  Dims begin_;
  Dims extents_;
  Dims steps_;
  Dims result_;
  std::vector<std::pair<int64_t, int>> open_indices_;  // The item and the axis of each.
};

// All the ops have begin, end and strides as inputs 1 to 3.

Shape selected_shape(const Inference& op, const Shape& input) {
  const int64_t length = merge(merge(op.input(1).with_rank(1), op.input(2)), op.input(3))[0];
  if (length == kUnknown || !input.has_rank()) return {};
  if (length > 2 * kMaxRank) throw invalid_argument("{} indices are too many", length);
  const auto vector = [&](int index) { return op.partial_integers(index).value_or(PartialIntegers(length)); };
  return Selection(input, parse_items(op, vector(1), vector(2), vector(3))).result();
}

PartialIntegers all_known(const Dims& integers) { return {integers.begin(), integers.end()}; }

// Begin and end may depend on data if the node has_only_indices().
Selection selection_of(const Lowering& op, const Dims& input) {
  const auto vector = [&](int index) {
    return op.builder().is_static(op.input(index)) ? all_known(op.integers(index))
                                                   : PartialIntegers(op.input(index).size());
  };
  return {input, parse_items(op, vector(1), vector(2), vector(3))};
}

Value write_selected(const Lowering& op, const Value& whole, const Value& x) {
  const Selection part = selection_of(op, whole.dims());
  const Value offset = part.offset(op.input(1));
  return write(Fn::kCopy, whole, reshape(broadcast_to(x, part.result()), part.layout().extents), part.layout(), offset);
}

ir::Layout selected_layout(const KernelContext& op, const Dims& input) {
  const auto vector = [&](int index) { return all_known(op.input(index).integers()); };
  return Selection(input, parse_items(op, vector(1), vector(2), vector(3))).layout();
}

Attrs masks_of(const OpContext& op) {
  Attrs masks;
  for (const char* mask : kMasks) masks.emplace(mask, op.node().attr(mask));
  return masks;
}

OpDef& with_subscript(OpDef& op) {
  op.known_input("begin: Index").known_input("end: Index").known_input("strides: Index");
  op.attr("T", kAllTypes).attr("Index", kIndexTypes);
  for (const std::string mask : kMasks) op.attr(mask + ": int", int64_t{0});
  return op;
}

void define_assign(OpDef& def, VariableForm form) {
  with_subscript(def.input(variable_arg(form, "ref"))).input("value: T").lower([](Lowering& op) {
    return write_selected(op, op.input(0), op.input(4));
  });
  as_update(def, form, [](const Inference& op) {
    merge(selected_shape(op, op.input(0)), op.input(4));
    return op.input(0);
  });
}

void define_ops(OpRegistry& registry) {
  with_subscript(registry.op("StridedSlice").input("input: T"))
      .output("output: T")
      .shape([](const Inference& op) { return selected_shape(op, op.input(0)); })
      .lower([](Lowering& op) {
        const Selection part = selection_of(op, op.input(0).dims());
        return reshape(read(op.input(0), part.layout(), part.offset(op.input(1))), op.output_dims());
      })
      .kernel(
          [](KernelContext& op) {
            return copy_box(op, op.input(0), selected_layout(op, op.input(0).dims()), op.output_shape(0).dims());
          },
          kMovingSliceKernel)
      .moves_elements()
      .gradient([](Backprop& op) {
        const Output shape = shape_of(op.input(0), op.attr<DType>("Index"));
        return apply("StridedSliceGrad", {shape, op.input(1), op.input(2), op.input(3), op.grad()}, masks_of(op));
      });

  with_subscript(registry.op("TensorStridedSliceUpdate").input("input: T"))
      .output("output: T")
      .input("value: T")
      .shape([](const Inference& op) {
        const Shape part = selected_shape(op, op.input(0));
        merge(broadcast(part, op.input(4)), part);
        return op.input(0);
      })
      .lower([](Lowering& op) { return write_selected(op, op.input(0), op.input(4)); })
      .gradient([](Backprop& op) {
        std::vector arguments{op.grad(), op.input(1), op.input(2), op.input(3)};
        const Output part = tensormill::apply("StridedSlice", arguments, masks_of(op));
        arguments.push_back(zeros_like(part));
        return std::vector<Output>{tensormill::apply("TensorStridedSliceUpdate", arguments, masks_of(op)),
                                   {},
                                   {},
                                   {},
                                   sum_over_broadcast(part, op.input(4))};
      });

  with_subscript(registry.op("StridedSliceGrad").known_input("shape: Index"))
      .input("dy: T")
      .output("output: T")
      .shape([](const Inference& op) {
        const Shape whole = op.shape_value(0);
        merge(selected_shape(op, whole), op.input(4));
        return whole;
      })
      .lower([](Lowering& op) {
        return write_selected(op, zeros(op.builder(), op.input(4).dtype(), op.output_dims()), op.input(4));
      })
      .kernel(
          [](KernelContext& op) {
            const Dims& dims = op.output_shape(0).dims();
            return among_zeros(op, op.input(4), selected_layout(op, dims), dims);
          },
          kMovingSliceKernel)
      .gradient([](Backprop& op) {
        std::vector<Output> gradients(op.input_count());
        gradients.back() = apply("StridedSlice", {op.grad(), op.input(1), op.input(2), op.input(3)}, masks_of(op));
        return gradients;
      });

  define_assign(registry.op("StridedSliceAssign"), VariableForm::kReference);
  define_assign(registry.op("ResourceStridedSliceAssign"), VariableForm::kResource);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
