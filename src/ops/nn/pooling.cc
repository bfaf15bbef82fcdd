// Maxima and means over sliding windows; the greyscale dilation, which is a weighted maximum; and the windows
// themselves.
#include <algorithm>

#include "ops/array/extents.h"
#include "ops/math/elementwise.h"
#include "ops/nn/taps.h"

namespace tensormill::ops {
namespace {

// Between the op's format and dtype, and what Taps works on.
Value operand(const Lowering& op, int index) { return widen(to_channels_last(op, op.input(index))); }
Value result(const Lowering& op, const Value& x) { return from_channels_last(op, cast(x, op.attr<DType>("T"))); }

// The second versions of the ops have the window's size and strides as their last inputs.
template <typename Context>
Windows pool_windows(const Context& op, const Shape& images) {
  if (!op.node().type().ends_with("V2")) return slide(op, images, spatial_attr(op, "ksize"));
  const std::optional<Dims> size = op.integers(op.input_count() - 2);
  const std::optional<Dims> strides = op.integers(op.input_count() - 1);
  if (!size || !strides) return Windows(2, {.output = kUnknown});
  return slide(op, images, spatial_part(op, "ksize", *size), {}, spatial_part(op, "strides", *strides));
}

Shape pooled_shape(const Inference& op, const Shape& given) {
  const Shape images = to_channels_last(op, given);
  const Windows windows = pool_windows(op, images);
  return from_channels_last(op, dims_of(images[0], windows, &ir::Window::output, images[-1]));
}

Shape pooled_input(const Inference& op) { return pooled_shape(op, op.input(0)); }

// Without the taps that see only padding in every position, a window needs less padding than the images' own size.
Windows trimmed(Windows windows) {
  for (ir::Window& window : windows) {
    const int64_t padding = std::min(window.padding, std::max<int64_t>(window.output - 1, 0) * window.stride);
    window.taps = std::min(window.taps - (window.padding - padding), std::max<int64_t>(window.input + padding, 1));
    window.padding = padding;
  }
  return windows;
}

Taps pool_over(const Lowering& op, const Dims& given) {
  const Shape images = to_channels_last(op, given);
  return {op.builder(), images[0], trimmed(pool_windows(op, images)), images[-1]};
}

Value contestants(const Lowering& op, const Taps& taps) {
  return taps.padded(operand(op, 0), lowest(op.input(0).dtype()));
}

Value maxima(const Lowering& op, const Taps& taps) {
  return result(op, taps.pooled(taps.fold(Fn::kMax, contestants(op, taps))));
}

Winners winners_of(const Lowering& op, const Taps& taps) {
  const Value x = contestants(op, taps);
  return {taps, [&](const Taps::Block& block) { return taps.of_images(x, block); }};
}

OpDef& pooling(OpRegistry& registry, const std::string& name, int rank,
               std::initializer_list<std::string> inputs = {}) {
  const bool has_window_inputs = name.ends_with("V2");
  OpDef& op = has_window_inputs ? registry.op(name).output("output: T").attr(kDataFormat, "NHWC")
                                : sliding_op(registry, name, rank).attr("ksize: list(int)");
  for (const std::string& input : inputs) input.starts_with("orig_output") ? op.measured_input(input) : op.input(input);
  if (has_window_inputs) op.known_input("ksize: int32").known_input("strides: int32");
  if (name != "MaxPool" && name != "MaxPoolGrad") return op.attr("padding: {SAME, VALID}");
  return op.attr("padding: {SAME, VALID, EXPLICIT}").attr("explicit_paddings: list(int)", Dims{});
}

// Another pooling op with the same window.
Output pool_alike(const Backprop& op, const std::string& other, std::vector<Output> inputs) {
  if (!op.node().type().ends_with("V2")) return apply_alike(op, other, std::move(inputs));
  inputs.insert(inputs.end(), {op.input(op.input_count() - 2), op.input(op.input_count() - 1)});
  return apply_alike(op, other + "V2", std::move(inputs));
}

void define_max_pooling(OpRegistry& registry, const std::string& name, int rank, const std::string& version = "") {
  pooling(registry, name + version, rank, {"input: T"})
      .attr("T", kRealTypes, rank == 2 ? DType::kFloat32 : DType::kInvalid)
      .shape(pooled_input)
      .lower([](Lowering& op) { return maxima(op, pool_over(op, op.input(0).dims())); })
      .gradient([name](Backprop& op) { return pool_alike(op, name + "Grad", {op.input(0), op.output(), op.grad()}); });

  // These two move a gradient from the windows to their winners, and back. Each is the other's gradient.
  const auto routing = [&](const char* suffix, const char* reverse, const std::string& input_type) -> OpDef& {
    return pooling(registry, name + suffix + version, rank,
                   {"orig_input: " + input_type, "orig_output: " + input_type, "grad: T"})
        .gradient([other = name + reverse](Backprop& op) {
          return std::vector{zeros_like(op.input(0)), zeros_like(op.input(1)),
                             pool_alike(op, other, {op.input(0), op.input(1), op.grad()})};
        });
  };

  OpDef& to_winners = routing("Grad", "GradGrad", rank == 2 ? "T" : "TInput");
  if (rank == 3) to_winners.attr("TInput", kRealTypes, DType::kFloat32);
  to_winners.attr("T", kRealTypes, DType::kFloat32)
      .shape([rank](const Inference& op) {
        merge(pooled_input(op), merge(op.input(1), op.input(2)));
        return op.input(0).with_rank(rank + 2);
      })
      .lower([](Lowering& op) {
        const Taps taps = pool_over(op, op.input(0).dims());
        const Winners winners = winners_of(op, taps);
        const Value gradient = taps.per_window(operand(op, 2));
        return result(op, taps.sum_into_images(gradient.dtype(), [&](const Taps::Block& block) {
          return winners.mask(gradient, block);
        }));
      });

  routing("GradGrad", "Grad", "T")
      .attr("T", kRealTypes)
      .shape([](const Inference& op) { return merge(pooled_shape(op, merge(op.input(0), op.input(2))), op.input(1)); })
      .lower([](Lowering& op) {
        const Taps taps = pool_over(op, op.input(0).dims());
        const Winners winners = winners_of(op, taps);
        const Value gradient = taps.padded(operand(op, 2), 0);
        return result(op, taps.pooled(taps.fold(Fn::kAdd, [&](const Taps::Block& block) {
          return winners.mask(taps.of_images(gradient, block), block);
        })));
      });
}

// Where each image starts in the flat batch, for each element of `like`.
Value image_starts(const Lowering& op, const Value& like) {
  const Dims& images = op.input(0).dims();
  return iota(op.builder(), like.dims(), 0) * row_major_strides(images)[0];
}

// The places in the flat batch that a gradient op's argmax names.
Value argmax_positions(const Lowering& op) {
  const Value& images = op.input(0);
  const Value& argmax = op.input(2);
  if (op.attr<bool>("include_batch_in_index")) return checked_indices(argmax, images.size(), "argmax");
  return checked_indices(argmax, row_major_strides(images.dims())[0], "argmax") + image_starts(op, argmax);
}

void define_pooling_with_argmax(OpRegistry& registry) {
  const auto define = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .output("output: T")
        .attr("T", kRealTypes)
        .attr("ksize: list(int)")
        .attr("strides: list(int)")
        .attr("padding: {SAME, VALID}")
        .attr("include_batch_in_index: bool", false);
  };
  define("MaxPoolWithArgmax")
      .input("input: T")
      .output("argmax: Targmax")
      .attr("Targmax", kIndexTypes, DType::kInt64)
      .shape([](const Inference& op) { return std::vector(2, pooled_input(op)); })
      .lower([](Lowering& op) {
        const Taps taps = pool_over(op, op.input(0).dims());
        const Value pixels = cast(taps.pooled(winners_of(op, taps).pixels()), DType::kInt64);
        Value argmax = pixels * pixels.dim(3) + iota(op.builder(), pixels.dims(), 3);
        if (op.attr<bool>("include_batch_in_index")) argmax = argmax + image_starts(op, argmax);
        return std::vector{maxima(op, taps), cast(argmax, op.attr<DType>("Targmax"))};
      })
      .gradient([](Backprop& op) {
        return apply_alike(op, "MaxPoolGradWithArgmax", {op.input(0), op.grad(), op.output(1)});
      });

  const auto routing = [&](const std::string& name, const std::string& reverse) -> OpDef& {
    return define(name)
        .measured_input("input: T")
        .input("grad: T")
        .input("argmax: Targmax")
        .attr("Targmax", kIndexTypes)
        .gradient([reverse](Backprop& op) {
          return std::vector{Output(), apply_alike(op, reverse, {op.input(0), op.grad(), op.input(2)})};
        });
  };
  routing("MaxPoolGradWithArgmax", "MaxPoolGradGradWithArgmax")
      .shape([](const Inference& op) {
        merge(pooled_input(op), merge(op.input(1), op.input(2)));
        return op.input(0).with_rank(4);
      })
      .lower([](Lowering& op) {
        const Value zeros = full(op.builder(), op.input(1).dtype(), {op.input(0).size()}, 0);
        return reshape(scatter(Fn::kAdd, zeros, argmax_positions(op), op.input(1)), op.output_dims());
      });
  routing("MaxPoolGradGradWithArgmax", "MaxPoolGradWithArgmax")
      .shape([](const Inference& op) { return merge(pooled_shape(op, merge_inputs(op)), op.input(2)); })
      .lower([](Lowering& op) { return gather(reshape(op.input(1), {op.input(1).size()}), argmax_positions(op), 0); });
}

void define_average_pooling(OpRegistry& registry, const std::string& name, int rank) {
  pooling(registry, name, rank)
      .input(rank == 2 ? "value: T" : "input: T")
      .attr("T", kFloatTypes)
      .shape(pooled_input)
      .lower([](Lowering& op) {
        const Taps taps = pool_over(op, op.input(0).dims());
        const Value totals = taps.fold(Fn::kAdd, taps.padded(operand(op, 0), 0));
        return result(op, taps.pooled(totals / taps.counts(totals.dtype())));
      })
      .gradient([name](Backprop& op) { return apply_alike(op, name + "Grad", {shape_of(op.input(0)), op.grad()}); });

  pooling(registry, name + "Grad", rank)
      .known_input("orig_input_shape: int32")
      .input("grad: T")
      .attr("T", kFloatTypes)
      .shape([rank](const Inference& op) {
        Shape images = op.shape_value(0).with_rank(rank + 2);
        merge(pooled_shape(op, images), op.input(1));
        return images;
      })
      .lower([](Lowering& op) {
        const Taps taps = pool_over(op, op.output_dims());
        const Value gradient = taps.per_window(operand(op, 1));
        return result(op, taps.spread(gradient / taps.counts(gradient.dtype())));
      })
      .gradient([name](Backprop& op) { return std::vector{Output(), apply_alike(op, name, {op.grad()})}; });
}

Windows dilation_windows(const OpContext& op, const Shape& images, const Shape& filter) {
  return slide(op, images, {filter[0], filter[1]}, spatial_attr(op, "rates"));
}

Shape dilated_shape(const Inference& op) {
  const Shape images = op.input(0).with_rank(4);
  const Shape filter = op.input(1).with_rank(3);
  return dims_of(images[0], dilation_windows(op, images, filter), &ir::Window::output, merge(images[3], filter[2]));
}

// Each tap scores its pixel plus its weight.
struct Dilation {
  explicit Dilation(const Lowering& op)
      : filter(widen(op.input(1))),
        taps(op.builder(), op.input(0).dim(0), dilation_windows(op, op.input(0).dims(), filter.dims()), filter.dim(2)),
        images(taps.padded(operand(op, 0), 0)),
        pixels(taps.pixel_numbers()) {}

  Value operator()(const Taps::Block& block) const {
    return select(taps.of_images(pixels, block) < taps.pixel_count(),
                  taps.of_images(images, block) + taps.of_filter(filter, block), lowest(images.dtype()));
  }

  Value filter;
  Taps taps;
  Value images;
  Value pixels;
};

void define_dilation(OpRegistry& registry) {
  const auto define = [&](const std::string& name, const char* output) -> OpDef& {
    return registry.op(name)
        .input("input: T")
        .input("filter: T")
        .output(output)
        .attr("T", kRealTypes)
        .attr("strides: list(int)")
        .attr("rates: list(int)")
        .attr("padding: {SAME, VALID}");
  };
  define("Dilation2D", "output: T")
      .shape(dilated_shape)
      .lower([](Lowering& op) {
        const Dilation score(op);
        return result(op, score.taps.pooled(score.taps.fold(Fn::kMax, score)));
      })
      .gradient([](Backprop& op) {
        const std::vector inputs{op.input(0), op.input(1), op.grad()};
        return std::vector{apply_alike(op, "Dilation2DBackpropInput", inputs),
                           apply_alike(op, "Dilation2DBackpropFilter", inputs)};
      });

  const auto backprop = [&](const std::string& name, const char* output, int input, auto sum_into) {
    define(name, output)
        .input("out_backprop: T")
        .shape([input](const Inference& op) {
          merge(dilated_shape(op), op.input(2));
          return op.input(input);
        })
        .lower([sum_into](Lowering& op) {
          const Dilation score(op);
          const Winners winners(score.taps, score);
          const Value gradient = score.taps.per_window(operand(op, 2));
          const auto routed = [&](const Taps::Block& block) { return winners.mask(gradient, block); };
          return result(op, reshape((score.taps.*sum_into)(gradient.dtype(), routed), op.output_dims()));
        });
  };
  backprop("Dilation2DBackpropInput", "in_backprop: T", 0, &Taps::sum_into_images);
  backprop("Dilation2DBackpropFilter", "filter_backprop: T", 1, &Taps::sum_into_filter);
}

Windows patch_windows(const OpContext& op, const Shape& images) {
  const bool has_rates = op.node().op().find_attr("rates") != nullptr;
  return slide(op, images, spatial_attr(op, "ksizes"), has_rates ? spatial_attr(op, "rates") : Dims());
}

// The patches of an image whose pixels are numbered tell where each tap came from. Padding is then -1, which sums drop.
Output patches_gradient(Backprop& op) {
  Graph& graph = op.graph();
  const Output shape = shape_of(op.input(0));
  const auto part = [&](int64_t begin, int64_t count) {
    return apply("Slice", {shape, int_vector(graph, {begin}), int_vector(graph, {count})});
  };
  const auto join = [&](std::vector<Output> parts) {
    parts.push_back(int_scalar(graph, 0));
    return tensormill::apply("ConcatV2", std::move(parts));
  };
  const auto swapped = [&](Output x) { return apply("Transpose", {x, int_vector(graph, {1, 0, 2})}); };
  const int64_t rank = std::ssize(spatial_attr(op, "ksizes"));
  const Output one = int_scalar(graph, 1);
  const Output unit = int_vector(graph, {1});
  const Output pixels = apply("Prod", {part(1, rank), int_scalar(graph, 0)});
  const Output numbered = reshape(apply("Range", {one, pixels + one, one}), join({unit, part(1, rank), unit}));
  Attrs attrs = op.node().attrs();
  attrs.erase("T");
  const Output sources = reshape(apply(op.node().type(), {numbered}, attrs) - one, int_vector(graph, {-1}));
  const Output by_tap = swapped(reshape(op.grad(), join({part(0, 1), shape_of(sources), part(rank + 1, 1)})));
  return reshape(swapped(apply("UnsortedSegmentSum", {by_tap, sources, pixels})), shape);
}

void define_patches(OpRegistry& registry) {
  const auto define = [&](const std::string& name, const char* input) -> OpDef& {
    return registry.op(name)
        .input(input)
        .output("patches: T")
        .attr("T", kRealTypes | DTypeSet{DType::kBool})
        .attr("ksizes: list(int)")
        .attr("strides: list(int)")
        .attr("padding: {SAME, VALID}")
        .shape([](const Inference& op) {
          const Shape images = to_channels_last(op, op.input(0));
          const int64_t depth = multiply_extents(element_count(spatial_attr(op, "ksizes")), images[-1]);
          return Shape(dims_of(images[0], patch_windows(op, images), &ir::Window::output, depth));
        })
        .lower([](Lowering& op) {
          const Value& x = op.input(0);
          const Taps taps(op.builder(), x.dim(0), patch_windows(op, x.dims()), x.dim(-1), 0);
          const Taps::Block all{Dims(x.rank() - 2, 0), spatial_attr(op, "ksizes")};
          return reshape(taps.of_images(taps.padded(x, 0), all), op.output_dims());
        })
        .gradient(patches_gradient);
  };
  define("ExtractImagePatches", "images: T").attr("rates: list(int)");
  define("ExtractVolumePatches", "input: T");
}

void define_ops(OpRegistry& registry) {
  define_max_pooling(registry, "MaxPool", 2);
  define_max_pooling(registry, "MaxPool", 2, "V2");
  define_max_pooling(registry, "MaxPool3D", 3);
  define_pooling_with_argmax(registry);
  define_average_pooling(registry, "AvgPool", 2);
  define_average_pooling(registry, "AvgPool3D", 3);
  define_dilation(registry);
  define_patches(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
