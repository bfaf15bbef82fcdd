// Two-dimensional convolution. Its three ops each compute one of input, filter and output (or that array's gradient)
// from the other two, so each op's gradients are the other two ops.
#include "ops/math/elementwise.h"
#include "ops/nn/windows.h"

namespace tensormill::ops {
namespace {

using Pass = ir::Convolution::Pass;

// The shapes of the three arrays, channels last, each refined by the others.
struct Shapes {
  Shapes(const OpContext& op, const Shape& given_input, const Shape& given_filter, const Shape& given_output)
      : input(to_channels_last(op, given_input)),
        filter(given_filter.with_rank(4)),
        output(to_channels_last(op, given_output)) {
    if (!Shape{input[3]}.is_compatible_with({filter[2]})) {
      throw invalid_argument("The input has {} channels, but the filter takes {}", input[3], filter[2]);
    }
    windows = slide(op, input, {filter[0], filter[1]}, spatial_attr(op, "dilations"));
    output = merge(output, {input[0], windows[0].output, windows[1].output, filter[3]});
    input = {output[0], input[1], input[2], merge(input[3], filter[2])};
    filter = {filter[0], filter[1], input[3], output[3]};
  }

  ir::Convolution geometry(Pass pass) const {
    return {.pass = pass, .batch = input[0], .in_channels = input[3], .out_channels = output[3], .windows = windows};
  }

  Shape input;
  Shape filter;
  Shape output;
  Windows windows;
};

Output forward(Backprop& op, Output input, Output filter) { return apply_alike(op, "Conv2D", {input, filter}); }

Output input_gradient(Backprop& op, Output input_shape, Output filter, Output output) {
  return apply_alike(op, "Conv2DBackpropInput", {input_shape, filter, output});
}

Output filter_gradient(Backprop& op, Output input, Output filter_shape, Output output) {
  return apply_alike(op, "Conv2DBackpropFilter", {input, filter_shape, output});
}

void define_ops(OpRegistry& registry) {
  const auto convolution = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .output("output: T")
        .attr("T", kFloatTypes | DTypeSet{DType::kInt32})
        .attr("strides: list(int)")
        .attr("use_cudnn_on_gpu: bool", true)
        .attr("padding: {SAME, VALID, EXPLICIT}")
        .attr("explicit_paddings: list(int)", Dims{})
        .attr(kDataFormat, "NHWC")
        .attr("dilations: list(int)", Dims{1, 1, 1, 1});
  };

  convolution("Conv2D")
      .input("input: T")
      .input("filter: T")
      .shape(
          [](const Inference& op) { return from_channels_last(op, Shapes(op, op.input(0), op.input(1), {}).output); })
      .lower([](Lowering& op) {
        const Shapes shapes(op, op.input(0).dims(), op.input(1).dims(), {});
        return from_channels_last(
            op, convolve(to_channels_last(op, op.input(0)), op.input(1), shapes.geometry(Pass::kForward)));
      })
      .gradient(partials({
          [](Backprop& op) { return input_gradient(op, shape_of(op.input(0)), op.input(1), op.grad()); },
          [](Backprop& op) { return filter_gradient(op, op.input(0), shape_of(op.input(1)), op.grad()); },
      }));

  convolution("Conv2DBackpropInput")
      .known_input("input_sizes: int32")
      .input("filter: T")
      .input("out_backprop: T")
      .shape([](const Inference& op) {
        return from_channels_last(op, Shapes(op, op.shape_value(0), op.input(1), op.input(2)).input);
      })
      .lower([](Lowering& op) {
        const Shapes shapes(op, op.output_dims(), op.input(1).dims(), {});
        return from_channels_last(
            op, convolve(to_channels_last(op, op.input(2)), op.input(1), shapes.geometry(Pass::kInputGradient)));
      })
      .gradient(partials({
          nullptr,
          [](Backprop& op) { return filter_gradient(op, op.grad(), shape_of(op.input(1)), op.input(2)); },
          [](Backprop& op) { return forward(op, op.grad(), op.input(1)); },
      }));

  convolution("Conv2DBackpropFilter")
      .input("input: T")
      .known_input("filter_sizes: int32")
      .input("out_backprop: T")
      .shape([](const Inference& op) { return Shapes(op, op.input(0), op.shape_value(1), op.input(2)).filter; })
      .lower([](Lowering& op) {
        const Shapes shapes(op, op.input(0).dims(), op.output_dims(), {});
        return convolve(to_channels_last(op, op.input(0)), to_channels_last(op, op.input(2)),
                        shapes.geometry(Pass::kFilterGradient));
      })
      .gradient(partials({
          [](Backprop& op) { return input_gradient(op, shape_of(op.input(0)), op.grad(), op.input(2)); },
          nullptr,
          [](Backprop& op) { return forward(op, op.input(0), op.grad()); },
      }));
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
