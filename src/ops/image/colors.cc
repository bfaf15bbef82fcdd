// Hue, saturation and contrast.
#include <array>

#include "ops/family.h"

namespace tensormill::ops {
namespace {

using Channels = std::array<Value, 3>;

Channels channels_of(const Value& images) {
  const int64_t pixels = images.size() / 3;
  const auto channel = [&](int64_t index) { return widen(read(images, {{pixels, 1}, {3, 1}, index})); };
  return {channel(0), channel(1), channel(2)};
}

Value images_like(const Value& like, Channels channels) {
  for (Value& channel : channels) channel = cast(channel, like.dtype());
  return reshape(concat(channels, 1), like.dims());
}

Channels to_hsv(const Channels& rgb) {
  const auto& [red, green, blue] = rgb;
  const Value value = maximum(red, maximum(green, blue));
  const Value range = value - minimum(red, minimum(green, blue));
  const Value sextant = select(equal(red, value), (green - blue) / range,
                               select(equal(green, value), (blue - red) / range + 2, (red - green) / range + 4));
  const Value hue = select(range > 0, sextant / 6, 0);
  return {select(hue < 0, hue + 1, hue), select(value > 0, range / value, 0), value};
}

Channels to_rgb(const Channels& hsv) {
  const auto& [hue, saturation, value] = hsv;
  const auto channel = [&](const Value& purity) {
    return (1 - saturation + saturation * minimum(maximum(purity, 0), 1)) * value;
  };
  return {channel(abs(hue * 6 - 3) - 1), channel(2 - abs(hue * 6 - 2)), channel(2 - abs(hue * 6 - 4))};
}

// It keeps each pixel's least and greatest channels, and so suits values of any sign.
Channels turn_hue(const Channels& rgb, const Value& turns) {
  const Channels hsv = to_hsv(rgb);
  const Value hue = hsv[0] + turns;
  const Value least = minimum(rgb[0], minimum(rgb[1], rgb[2]));
  Channels result = to_rgb({hue - floor(hue), full_like(hue, 1), hsv[2] - least});
  for (Value& channel : result) channel = channel + least;
  return result;
}

Shape color_shape(const Inference& op) {
  Shape images = op.input(0).with_rank_at_least(op.input_count() > 1 ? 3 : 1);
  if (op.input_count() > 1) op.input(1).with_rank(0);
  if (!images.has_rank()) return images;
  Dims dims = images.dims();
  dims.back() = merge(dims.back(), 3);
  return dims;
}

void define_ops(OpRegistry& registry) {
  const auto color_op = [&](const std::string& name, std::function<Channels(Channels, Lowering&)> change) -> OpDef& {
    return registry.op(name)
        .input("images: T")
        .output("output: T")
        .attr("T", kFloatTypes, DType::kFloat32)
        .shape(color_shape)
        .lower([change = std::move(change)](Lowering& op) {
          return images_like(op.input(0), change(channels_of(op.input(0)), op));
        });
  };
  color_op("RGBToHSV", [](const Channels& rgb, Lowering&) { return to_hsv(rgb); });
  color_op("HSVToRGB", [](const Channels& hsv, Lowering&) { return to_rgb(hsv); });
  color_op("AdjustHue", [](const Channels& rgb, Lowering& op) {
    return turn_hue(rgb, cast(op.input(1), rgb[0].dtype()));
  }).input("delta: float");
  color_op("AdjustSaturation", [](const Channels& rgb, Lowering& op) {
    const auto [hue, saturation, value] = to_hsv(rgb);
    return to_rgb({hue, minimum(maximum(saturation * cast(op.input(1), hue.dtype()), 0), 1), value});
  }).input("scale: float");

  registry.op("AdjustContrastv2")
      .input("images: T")
      .input("contrast_factor: float")
      .output("output: T")
      .attr("T", kFloatTypes, DType::kFloat32)
      .shape([](const Inference& op) {
        op.input(1).with_rank(0);
        return op.input(0).with_rank_at_least(3);
      })
      .lower([](Lowering& op) {
        const Value x = widen(op.input(0));
        const Value mean = sum(x, {x.rank() - 3, x.rank() - 2}, true) / (x.dim(-3) * x.dim(-2));
        return cast((x - mean) * cast(op.input(1), x.dtype()) + mean, op.input(0).dtype());
      });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
