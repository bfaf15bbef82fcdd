// Ops that cut a box out of an array, or put a border around it.
#include <array>
#include <limits>

#include "graph/moving_slices.h"
#include "ops/array/boxes.h"
#include "ops/array/extents.h"
#include "ops/array/zeros.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

Shape sliced_shape(const Inference& op) {
  const Shape& input = op.input(0);
  const int rank = common_rank(input, merge(op.input(1).with_rank(1), op.input(2)));
  if (rank == kUnknown) return {};
  const PartialIntegers unknown(rank);
  const auto begins = op.partial_integers(1).value_or(unknown);
  const auto sizes = op.partial_integers(2).value_or(unknown);
  Dims dims;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t limit = input[axis] == kUnknown ? std::numeric_limits<int64_t>::max() : input[axis];
    const int64_t begin = begins[axis].value_or(0);
    const int64_t size = sizes[axis].value_or(kUnknown);
    if (begin < 0 || begin > limit || size < -1 || size > limit - begin) {
      throw invalid_argument("A slice of size {} from {} does not fit axis {} of shape {}", size, begin, axis,
                             to_string(input));
    }
    const bool takes_known_rest = sizes[axis] == -1 && begins[axis] && input[axis] != kUnknown;
    dims.push_back(takes_known_rest ? limit - begin : size);
  }
  return dims;
}

Tensor moving_slice(KernelContext& op) {
  const Dims& dims = op.output_shape(0).dims();
  return copy_box(op, op.input(0), ir::slice_layout(op.input(0).dims(), op.input(1).integers(), dims), dims);
}

Output slice_gradient(Backprop& op) {
  const Output before = op.input(1);
  const Output after = shape_of(op.input(0), before.dtype()) - shape_of(op.output(), before.dtype()) - before;
  return apply("Pad", {op.grad(), apply("Pack", {before, after}, {{"axis", int64_t{1}}})});
}

// The widths before and after the array on each axis.
struct Border {
  Dims before;
  Dims after;

  explicit Border(const Dims& paddings) {
    for (size_t i = 0; i < paddings.size(); ++i) (i % 2 == 0 ? before : after).push_back(paddings[i]);
  }
  int rank() const { return static_cast<int>(before.size()); }
  int64_t width(int axis) const { return add_extents(before[axis], after[axis]); }
};

// As far as it is known, or nothing if even the rank is not.
std::optional<Border> partial_border(const Inference& op) {
  const int64_t rank = common_rank(op.input(0), {merge(op.input(1), {kUnknown, 2})[0]});
  if (rank == kUnknown) return std::nullopt;
  Dims paddings;
  for (const auto width : op.partial_integers(1).value_or(PartialIntegers(2 * rank))) {
    if (width.value_or(0) < 0) throw invalid_argument("Paddings must be non-negative, but one is {}", *width);
    paddings.push_back(width.value_or(kUnknown));
  }
  return Border(paddings);
}

Shape padded_shape(const Inference& op) {
  if (op.input_count() > 2) op.input(2).with_rank(0);
  const std::optional<Border> border = partial_border(op);
  if (!border) return {};
  Dims dims;
  for (int axis = 0; axis < border->rank(); ++axis) dims.push_back(add_extents(op.input(0)[axis], border->width(axis)));
  return dims;
}

Value lower_pad(Lowering& op) {
  const Border border(op.integers(1));
  const Value filler = op.input_count() > 2 ? op.input(2) : zeros(op.builder(), op.input(0).dtype(), {});
  return pad(op.input(0), border.before, border.after, filler);
}

Tensor moving_pad(KernelContext& op) {
  const Dims& dims = op.output_shape(0).dims();
  const Border border(op.input(1).integers());
  return among_zeros(op, op.input(0), ir::slice_layout(dims, border.before, op.input(0).dims()), dims);
}

Output pad_gradient(Backprop& op) {
  const Output before = apply("Unpack", {op.input(1)}, {{"num", int64_t{2}}, {"axis", int64_t{1}}});
  return apply("Slice", {op.grad(), before, shape_of(op.input(0), before.dtype())});
}

// REFLECT leaves the edge out of the mirror image, and SYMMETRIC repeats it.
int64_t mirror_gap(const OpContext& op) { return op.attr<std::string>("mode") == "REFLECT" ? 1 : 0; }

void check_mirror_fits(const Inference& op, const Shape& inner) {
  const Dims paddings = op.integers(1).value_or(Dims());
  for (int64_t i = 0; i < std::ssize(paddings); ++i) {
    if (paddings[i] > 0 && inner[i / 2] != kUnknown && paddings[i] > inner[i / 2] - mirror_gap(op)) {
      throw invalid_argument("A padding of {} is too wide to mirror axis {} of shape {}", paddings[i], i / 2,
                             to_string(inner));
    }
  }
}

Shape unpadded_shape(const Inference& op) {
  const std::optional<Border> border = partial_border(op);
  if (!border) return {};
  Dims dims(border->rank(), kUnknown);
  for (int axis = 0; axis < border->rank(); ++axis) {
    if (op.input(0)[axis] == kUnknown || border->width(axis) == kUnknown) continue;
    dims[axis] = op.input(0)[axis] - border->width(axis);
    if (dims[axis] < 0) throw invalid_argument("The paddings are wider than shape {}", to_string(op.input(0)));
  }
  check_mirror_fits(op, dims);
  return dims;
}

// `count` places along one axis, and all of the others.
ir::Layout strip(const Value& x, int axis, int64_t first, int64_t count, int64_t step = 1) {
  Dims begin(x.rank(), 0);
  Dims extents = x.dims();
  Dims steps(x.rank(), 1);
  begin[axis] = count > 0 ? first : 0;
  extents[axis] = count;
  steps[axis] = step;
  return ir::slice_layout(x.dims(), begin, extents, steps);
}

// The parts of an array that show in the two borders of one axis.
std::array<ir::Layout, 2> mirrored_strips(const Lowering& op, const Value& inner, int axis) {
  const Border border(op.integers(1));
  return {strip(inner, axis, border.before[axis] - 1 + mirror_gap(op), border.before[axis], -1),
          strip(inner, axis, inner.dim(axis) - 1 - mirror_gap(op), border.after[axis], -1)};
}

Value lower_mirror_pad(Lowering& op) {
  Value x = op.input(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == op.output_dims()[axis]) continue;
    const auto [before, after] = mirrored_strips(op, x, axis);
    x = concat(std::array{read(x, before), x, read(x, after)}, axis);
  }
  return x;
}

Value lower_mirror_pad_grad(Lowering& op) {
  const Border border(op.integers(1));
  Value x = op.input(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t begin = border.before[axis];
    const int64_t extent = op.output_dims()[axis];
    Value inner = read(x, strip(x, axis, begin, extent));
    const auto [before, after] = mirrored_strips(op, inner, axis);
    inner = write(Fn::kAdd, inner, read(x, strip(x, axis, 0, begin)), before);
    x = write(Fn::kAdd, inner, read(x, strip(x, axis, begin + extent, border.after[axis])), after);
  }
  return x;
}

void define_ops(OpRegistry& registry) {
  registry.op("Slice")
      .input("input: T")
      .known_input("begin: Index")
      .known_input("size: Index")
      .output("output: T")
      .attr("T", kAllTypes)
      .attr("Index", kIndexTypes)
      .shape(sliced_shape)
      .lower([](Lowering& op) { return slice(op.input(0), op.integers(1), op.output_dims()); })
      .kernel(moving_slice, kMovingSliceKernel)
      .moves_elements()
      .gradient(slice_gradient);

  const auto bordered = [&](const std::string& name, DTypeSet dtypes) -> OpDef& {
    return registry.op(name)
        .input("input: T")
        .known_input("paddings: Tpaddings")
        .output("output: T")
        .attr("T", dtypes)
        .attr("Tpaddings", kIndexTypes, DType::kInt32);
  };
  const auto padding = [&](const std::string& name) -> OpDef& {
    return bordered(name, kAllTypes).shape(padded_shape).lower(lower_pad).moves_elements().gradient(pad_gradient);
  };
  padding("Pad").kernel(moving_pad, kMovingSliceKernel);
  padding("PadV2").input("constant_values: T");

  const auto mirroring = [&](const std::string& name, DTypeSet dtypes, const char* transpose) -> OpDef& {
    return bordered(name, dtypes).attr("mode: {REFLECT, SYMMETRIC}").gradient([transpose](Backprop& op) {
      return apply(transpose, {op.grad(), op.input(1)}, {{"mode", op.node().attr("mode")}});
    });
  };
  mirroring("MirrorPad", kAllTypes, "MirrorPadGrad")
      .shape([](const Inference& op) {
        const Shape padded = padded_shape(op);
        check_mirror_fits(op, op.input(0));
        return padded;
      })
      .lower(lower_mirror_pad);
  mirroring("MirrorPadGrad", kNumberTypes, "MirrorPad").shape(unpadded_shape).lower(lower_mirror_pad_grad);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
