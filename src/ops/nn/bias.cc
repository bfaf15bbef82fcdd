// Adding a vector along the channel axis.
#include <numeric>

#include "ops/nn/windows.h"

namespace tensormill::ops {
namespace {

int channel_axis(const OpContext& op, int rank) { return is_channels_first(op) ? 1 : rank - 1; }

Attrs same_format(const Backprop& op) { return {{"data_format", op.attr<std::string>("data_format")}}; }

void define_ops(OpRegistry& registry) {
  registry.op("BiasAdd")
      .input("value: T")
      .input("bias: T")
      .output("output: T")
      .attr("T", kNumberTypes)
      .attr(kDataFormat, "NHWC")
      .shape([](const Inference& op) -> Shape {
        const Shape value = op.input(0).with_rank_at_least(2);
        const Shape bias = op.input(1).with_rank(1);
        if (!value.has_rank()) return {};
        Dims dims = value.dims();
        int64_t& channels = dims[channel_axis(op, value.rank())];
        channels = merge(channels, bias[0]);
        return dims;
      })
      .lower([](Lowering& op) {
        const Value& value = op.input(0);
        Dims dims(value.rank(), 1);
        dims[channel_axis(op, value.rank())] = op.input(1).size();
        return value + reshape(op.input(1), dims);
      })
      .gradient([](Backprop& op) {
        return std::vector{op.grad(), op.needs(1) ? apply("BiasAddGrad", {op.grad()}, same_format(op)) : Output()};
      });

  registry.op("BiasAddGrad")
      .input("out_backprop: T")
      .output("output: T")
      .attr("T", kNumberTypes)
      .attr(kDataFormat, "NHWC")
      .shape([](const Inference& op) {
        const Shape input = op.input(0).with_rank_at_least(2);
        return Shape{input[channel_axis(op, input.rank())]};
      })
      .lower([](Lowering& op) {
        const Value& x = op.input(0);
        Dims axes(x.rank());
        std::iota(axes.begin(), axes.end(), 0);
        axes.erase(axes.begin() + channel_axis(op, x.rank()));
        return sum(x, axes);
      })
      .gradient([](Backprop& op) { return apply("BiasAdd", {zeros_like(op.input(0)), op.grad()}, same_format(op)); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
