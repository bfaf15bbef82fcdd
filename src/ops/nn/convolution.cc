// Convolutions: of images, of volumes, and of each channel apart. A kind has three ops. Each computes one of input,
// filter and output (or that array's gradient) from the other two, so each op's gradients are the other two ops.
#include "ops/array/extents.h"
#include "ops/nn/taps.h"

namespace tensormill::ops {
namespace {

using Pass = ir::Convolution::Pass;

// The shapes of the three arrays, channels last, each refined by the others.
struct Shapes {
  Shapes(const OpContext& op, bool is_depthwise, const Shape& given_input, const Shape& given_filter,
         const Shape& given_output)
      : input(to_channels_last(op, given_input).dims()),
        filter(given_filter.with_rank(static_cast<int>(input.size())).dims()) {
    int64_t& channels = filter[filter.size() - 2];
    const bool has_both = input.back() != kUnknown && channels != kUnknown;
    if (has_both && input.back() != channels) {
      groups = is_depthwise || channels == 0 || input.back() % channels != 0 ? 0 : input.back() / channels;
      if (groups == 0)
        throw invalid_argument("The input has {} channels, but the filter takes {}", input.back(), channels);
    }
    if (is_depthwise) channels = input.back() = merge(input.back(), channels);
    windows = slide(op, input, filter, spatial_attr(op, "dilations"));
    const int64_t depth = is_depthwise ? multiply_extents(channels, filter.back()) : filter.back();
    output = merge(to_channels_last(op, given_output), dims_of(input[0], windows, &ir::Window::output, depth)).dims();
    input[0] = output[0];
    if (!is_depthwise) filter.back() = output.back();
    if (output.back() != kUnknown && output.back() % groups != 0)
      throw invalid_argument("{} output channels cannot be shared among {} groups", output.back(), groups);
  }

  Dims input;
  Dims filter;
  Dims output;
  Windows windows;
  int64_t groups = 1;  // A filter with fewer channels than the input convolves each group of them apart.
};

// The operands of a pass are in the order that ir::Convolution gives, channels last.
using Algorithm = Value (*)(Pass, const Shapes&, const Value& first, const Value& second);

Value convolve_images(Pass pass, const Shapes& shapes, const Value& first, const Value& second) {
  return convolve(first, second,
                  {.pass = pass,
                   .batch = shapes.input[0],
                   .in_channels = shapes.input[3],
                   .out_channels = shapes.output[3],
                   .windows = {shapes.windows[0], shapes.windows[1]}});
}

// One convolution of images does it: each output plane is an image, whose channels are those of all its depth taps.
Value convolve_volumes(Pass pass, const Shapes& shapes, const Value& first, const Value& second) {
  const Dims& in = shapes.input;
  const Dims& taps = shapes.filter;
  const ir::Window& depth = shapes.windows[0];
  const Dims before{0, depth.padding, 0, 0, 0};
  const Dims after{0, padding_after(depth), 0, 0, 0};
  const Dims padded{in[0], before[1] + in[1] + after[1], in[2], in[3], in[4]};
  const Dims strides = row_major_strides(padded);
  const ir::Layout stacks{{in[0], depth.output, in[2] * in[3], depth.taps, in[4]},
                          {strides[0], depth.stride * strides[1], in[4], depth.dilation * strides[1], 1}};

  const Value computed = convolve(pass == Pass::kInputGradient ? first : read(pad(first, before, after, 0), stacks),
                                  pass == Pass::kFilterGradient ? second : transpose(second, {1, 2, 0, 3, 4}),
                                  {.pass = pass,
                                   .batch = in[0] * depth.output,
                                   .in_channels = depth.taps * in[4],
                                   .out_channels = taps[4],
                                   .windows = {shapes.windows[1], shapes.windows[2]}});
  if (pass == Pass::kForward) return reshape(computed, shapes.output);
  if (pass == Pass::kFilterGradient) {
    return transpose(reshape(computed, {taps[1], taps[2], taps[0], taps[3], taps[4]}), {2, 0, 1, 3, 4});
  }
  const Value zeros = full(first.builder(), first.dtype(), padded, 0);
  return slice(write(Fn::kAdd, zeros, reshape(computed, stacks.extents), stacks), before, in);
}

constexpr int64_t kUnrolledTaps = 49;

// One channel would leave a convolution's vectors all but empty. Elementwise, they run along the rows.
Value correlate_plane(const Value& images, const Value& filter, const Windows& windows) {
  const Taps taps(images.builder(), images.dim(0), windows, 1, kUnrolledTaps);
  const Value padded = taps.padded(images, 0);
  return taps.pooled(taps.fold(Fn::kAdd, [&](const Taps::Block& block) {
    return taps.of_images(padded, block) * taps.of_filter(filter, block);
  }));
}

// Each input channel is repeated for each of its filters.
Value convolve_depthwise(Pass pass, const Shapes& shapes, const Value& first, const Value& second) {
  const int64_t channels = shapes.output[3];
  if (pass == Pass::kForward && channels == 1) return correlate_plane(first, second, shapes.windows);
  const Dims& in = shapes.input;
  const Dims repeats{in[0], in[1], in[2], in[3], shapes.filter[3]};
  const ir::Convolution geometry{pass, in[0], channels, channels, {shapes.windows[0], shapes.windows[1]}, true};
  if (pass == Pass::kInputGradient) return sum(reshape(convolve(first, second, geometry), repeats), {4});
  const Value images = broadcast_to(reshape(first, {in[0], in[1], in[2], in[3], 1}), repeats);
  return reshape(convolve(images, second, geometry), pass == Pass::kForward ? shapes.output : shapes.filter);
}

// Groups of one channel are a depthwise convolution. Others are computed in turn.
Value convolve_groups(Algorithm algorithm, Pass pass, Shapes shapes, const Value& first, const Value& second) {
  const int64_t groups = shapes.groups;
  if (const Dims filter = shapes.filter; filter.size() == 4 && filter[2] == 1 && kFloatTypes.contains(first.dtype())) {
    shapes.filter = {filter[0], filter[1], groups, filter[3] / groups};
    if (pass == Pass::kFilterGradient) return reshape(convolve_depthwise(pass, shapes, first, second), filter);
    return convolve_depthwise(pass, shapes, first, reshape(second, shapes.filter));
  }
  for (Dims* dims : {&shapes.input, &shapes.filter, &shapes.output}) dims->back() /= groups;
  const auto share = [&](const Value& x, int64_t group) {
    Dims begin(x.rank(), 0);
    Dims extents = x.dims();
    extents.back() /= groups;
    begin.back() = group * extents.back();
    return slice(x, begin, extents);
  };
  std::vector<Value> parts;
  for (int64_t group = 0; group < groups; ++group)
    parts.push_back(algorithm(pass, shapes, share(first, group), share(second, group)));
  return concat(parts, first.rank() - 1);
}

struct Kind {
  std::string forward;
  std::string to_input;
  std::string to_filter;
  int spatial_rank;
  DTypeSet types;
  Algorithm algorithm;

  Shapes shapes(const OpContext& op, const Shape& input, const Shape& filter, const Shape& output = {}) const {
    return {op, algorithm == convolve_depthwise, input, filter, output};
  }

  Value run(Pass pass, const Shapes& shapes, const Value& first, const Value& second) const {
    if (shapes.groups > 1)
      return cast(convolve_groups(algorithm, pass, shapes, widen(first), widen(second)), first.dtype());
    return cast(algorithm(pass, shapes, widen(first), widen(second)), first.dtype());
  }
};

// Gives the three ops, in the order of Kind.
std::array<OpDef*, 3> define_kind(OpRegistry& registry, const Kind& kind) {
  const bool is_2d = kind.spatial_rank == 2;
  const auto define = [&](const std::string& name) -> OpDef& {
    OpDef& op = sliding_op(registry, name, kind.spatial_rank)
                    .attr("T", kind.types)
                    .attr("dilations: list(int)", Dims(kind.spatial_rank + 2, 1));
    if (!is_2d) return op.attr("padding: {SAME, VALID}");
    return op.attr("padding: {SAME, VALID, EXPLICIT}").attr("explicit_paddings: list(int)", Dims{});
  };
  // The gradient of input `index`, if it is needed.
  const auto partial = [](Backprop& op, int index, const std::string& name, Output a, Output b, Output c = {}) {
    if (!op.needs(index)) return Output();
    Attrs attrs = op.node().attrs();
    attrs.erase("Tshape");
    return apply(name, c ? std::vector{a, b, c} : std::vector{a, b}, std::move(attrs));
  };

  OpDef& forward =
      define(kind.forward)
          .input("input: T")
          .input("filter: T")
          .shape([kind](const Inference& op) {
            return from_channels_last(op, kind.shapes(op, op.input(0), op.input(1)).output);
          })
          .lower([kind](Lowering& op) {
            const Shapes shapes = kind.shapes(op, op.input(0).dims(), op.input(1).dims());
            return from_channels_last(op,
                                      kind.run(Pass::kForward, shapes, to_channels_last(op, op.input(0)), op.input(1)));
          })
          .gradient([kind, partial](Backprop& op) {
            return std::vector{partial(op, 0, kind.to_input, shape_of(op.input(0)), op.input(1), op.grad()),
                               partial(op, 1, kind.to_filter, op.input(0), shape_of(op.input(1)), op.grad())};
          });

  OpDef& to_input =
      define(kind.to_input)
          .known_input(is_2d ? "input_sizes: int32" : "input_sizes: Tshape")
          .input("filter: T")
          .input("out_backprop: T")
          .shape([kind](const Inference& op) {
            return from_channels_last(op, kind.shapes(op, op.shape_value(0), op.input(1), op.input(2)).input);
          })
          .lower([kind](Lowering& op) {
            const Shapes shapes = kind.shapes(op, op.output_dims(), op.input(1).dims());
            return from_channels_last(
                op, kind.run(Pass::kInputGradient, shapes, to_channels_last(op, op.input(2)), op.input(1)));
          })
          .gradient([kind, partial](Backprop& op) {
            return std::vector{Output(), partial(op, 1, kind.to_filter, op.grad(), shape_of(op.input(1)), op.input(2)),
                               partial(op, 2, kind.forward, op.grad(), op.input(1))};
          });
  if (!is_2d) to_input.attr("Tshape", kIndexTypes, DType::kInt32);

  OpDef& to_filter =
      define(kind.to_filter)
          .input("input: T")
          .known_input("filter_sizes: int32")
          .input("out_backprop: T")
          .shape([kind](const Inference& op) {
            return Shape(kind.shapes(op, op.input(0), op.shape_value(1), op.input(2)).filter);
          })
          .lower([kind](Lowering& op) {
            return kind.run(Pass::kFilterGradient, kind.shapes(op, op.input(0).dims(), op.output_dims()),
                            to_channels_last(op, op.input(0)), to_channels_last(op, op.input(2)));
          })
          .gradient([kind, partial](Backprop& op) {
            return std::vector{partial(op, 0, kind.to_input, shape_of(op.input(0)), op.grad(), op.input(2)), Output(),
                               partial(op, 2, kind.forward, op.input(0), op.grad())};
          });
  return {&forward, &to_input, &to_filter};
}

void define_ops(OpRegistry& registry) {
  const DTypeSet image_types = kFloatTypes | DTypeSet{DType::kInt32};
  for (OpDef* op : define_kind(
           registry, {"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter", 2, image_types, convolve_images})) {
    op->attr("use_cudnn_on_gpu: bool", true);
  }
  define_kind(registry,
              {"Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", 3, kFloatTypes, convolve_volumes});
  define_kind(registry, {"DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput",
                         "DepthwiseConv2dNativeBackpropFilter", 2, kFloatTypes, convolve_depthwise});
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
