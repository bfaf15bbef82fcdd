// Resizing a batch of images. Each method is a table of weighted source pixels for one axis, made when binding.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ops/family.h"

namespace tensormill::ops {
namespace {

enum class Method : uint8_t { kNearest, kBilinear, kBicubic, kArea, kFiltered };

// More taps than this are summed in a loop, and not written out.
constexpr int64_t kMostUnrolledTaps = 4;

// Both are [taps, outputs].
struct Taps {
  Tensor sources;
  Tensor weights;
};

// The arithmetic is in float32, as TensorFlow's is, since its rounding decides which pixel is nearest.
struct Axis {
  Axis(const OpContext& op, int64_t inputs, int64_t outputs)
      : inputs(inputs),
        outputs(outputs),
        aligns_corners(op.attr<bool>("align_corners")),
        has_half_pixels(op.node().attrs().contains("half_pixel_centers") && op.attr<bool>("half_pixel_centers")) {
    const int64_t ends = aligns_corners && outputs > 1 ? 1 : 0;
    scale = static_cast<float>(inputs - ends) / static_cast<float>(outputs - ends);
  }

  float position(int64_t output) const {
    const float shift = has_half_pixels ? 0.5F : 0;
    return (static_cast<float>(output) + shift) * scale - shift;
  }

  int64_t inputs;
  int64_t outputs;
  bool aligns_corners;
  bool has_half_pixels;
  float scale;
};

// Keys's kernel.
float cubic_weight(float distance, float a) {
  const float d = std::abs(distance);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

std::pair<int64_t, float> tap_of(Method method, const Axis& axis, int64_t output, int64_t tap) {
  const float position = axis.position(output);
  const float fraction = position - std::floor(position);
  const auto below = static_cast<int64_t>(std::floor(position));
  switch (method) {
    case Method::kNearest: {
      const float centre = (static_cast<float>(output) + (axis.has_half_pixels ? 0.5F : 0)) * axis.scale;
      return {static_cast<int64_t>(axis.aligns_corners ? std::round(centre) : std::floor(centre)), 1};
    }
    case Method::kBilinear:
      return tap == 0 ? std::pair(below, 1 - fraction) : std::pair(static_cast<int64_t>(std::ceil(position)), fraction);
    case Method::kBicubic: {
      const int64_t source = below - 1 + tap;
      if (axis.has_half_pixels && (source < 0 || source >= axis.inputs)) return {source, 0};
      const float distance = std::rint(fraction * 1024) / 1024 + 1 - static_cast<float>(tap);
      return {source, cubic_weight(distance, axis.has_half_pixels ? -0.5F : -0.75F)};
    }
    default: break;
  }
  const auto left = static_cast<float>(below + tap);
  const float overlap = std::min(left + 1, axis.position(output + 1)) - std::max(left, position);
  return overlap > 0 ? std::pair(below + tap, overlap) : std::pair(below, tap == 0 ? 1.0F : 0.0F);
}

Taps taps_of(Method method, const Axis& axis) {
  const std::array<int64_t, 4> counts{1, 2, 4, static_cast<int64_t>(std::ceil(axis.scale)) + 1};
  const int64_t count = counts[static_cast<int>(method)];
  const Taps taps{Tensor(DType::kInt64, {count, axis.outputs}), Tensor(DType::kFloat32, {count, axis.outputs})};
  auto* const weights = taps.weights.data<float>();
  for (int64_t output = 0; output < axis.outputs; ++output) {
    float total = 0;
    for (int64_t tap = 0; tap < count; ++tap) {
      const auto [source, weight] = tap_of(method, axis, output, tap);
      taps.sources.data<int64_t>()[tap * axis.outputs + output] = std::clamp<int64_t>(source, 0, axis.inputs - 1);
      total += weights[tap * axis.outputs + output] = weight;
    }
    for (int64_t tap = 0; tap < count; ++tap) weights[tap * axis.outputs + output] /= total;
  }
  return taps;
}

// ScaleAndTranslate's filters, as functions of the distance in pixels.
struct Filter {
  std::string_view name;
  float radius;
  float (*weight)(float distance);
};

template <int kRadius>
float lanczos(float d) {
  const float angle = std::numbers::pi_v<float> * d;
  return d <= 1e-3F ? 1 : kRadius * std::sin(angle) * std::sin(angle / kRadius) / (angle * angle);
}

float mitchell_weight(float d) {
  return d < 1 ? ((7.0F / 6 * d - 2) * d) * d + 8.0F / 9 : ((-7.0F / 18 * d + 2) * d - 10.0F / 3) * d + 16.0F / 9;
}

const Filter& filter_of(const OpContext& op) {
  static constexpr std::array<Filter, 8> kFilters{{
      {"lanczos1", 1, lanczos<1>},
      {"lanczos3", 3, lanczos<3>},
      {"lanczos5", 5, lanczos<5>},
      {"gaussian", 1.5, [](float d) { return d < 1.5F ? std::exp(-2 * d * d) : 0; }},
      {"box", 0.5, [](float d) { return d < 0.5F ? 1 : 0.5F; }},
      {"triangle", 1, [](float d) { return 1 - d; }},
      {"keyscubic", 2, [](float d) { return cubic_weight(d, -0.5F); }},
      {"mitchellcubic", 2, mitchell_weight},
  }};
  const auto& name = op.attr<std::string>("kernel_type");
  const auto* found = std::ranges::find(kFilters, name, &Filter::name);
  if (found == kFilters.end()) throw invalid_argument("There is no kernel_type '{}'", name);
  return *found;
}

// Inputs 2 and 3 are the scale and the translation. To antialias, the filter is widened as the image shrinks.
Taps filtered_taps(const Lowering& op, int axis, int64_t inputs, int64_t outputs) {
  const Filter& filter = filter_of(op);
  const float step = 1 / op.value(2).data<float>()[axis];
  const float origin = -step * op.value(3).data<float>()[axis];
  if (!(step > 0 && std::isfinite(origin)))
    throw invalid_argument("The scale must be positive, and the translation finite");
  const float width = op.attr<bool>("antialias") ? std::max(step, 1.0F) : 1;
  const auto limit = static_cast<float>(inputs);
  const auto count = static_cast<int64_t>(std::min(2 * std::ceil(filter.radius * width) + 1, limit));
  const Taps taps{Tensor::filled(DType::kInt64, {count, outputs}, 0),
                  Tensor::filled(DType::kFloat32, {count, outputs}, 0)};
  auto* const weights = taps.weights.data<float>();
  for (int64_t output = 0; output < outputs; ++output) {
    const float centre = (static_cast<float>(output) + 0.5F) * step + origin;
    if (centre < 0 || centre > limit) continue;
    const auto first = static_cast<int64_t>(std::max(std::ceil(centre - filter.radius * width - 0.5F), 0.0F));
    float total = 0;
    for (int64_t tap = 0; tap < std::min(count, inputs - first); ++tap) {
      const float distance = std::abs((static_cast<float>(first + tap) + 0.5F - centre) * (1 / width));
      taps.sources.data<int64_t>()[tap * outputs + output] = first + tap;
      total += weights[tap * outputs + output] = distance > filter.radius ? 0 : filter.weight(distance);
    }
    for (int64_t tap = 0; tap < count && total != 0; ++tap) weights[tap * outputs + output] /= total;
  }
  return taps;
}

// One axis of a resize, in either direction. Its arrays are seen as [outer, that axis, inner].
class Resampler {
 public:
  Resampler(Lowering& op, Method method, const Dims& input, int axis, int64_t outputs)
      : input_(input), output_(input), is_weighted_(method != Method::kNearest) {
    output_[axis] = outputs;
    const int64_t inner = row_major_strides(input)[axis];
    const Taps taps = method == Method::kFiltered ? filtered_taps(op, axis - 1, input[axis], outputs)
                                                  : taps_of(method, Axis(op, input[axis], outputs));
    count_ = taps.sources.dims()[0];
    layout_ = {{count_, element_count(Dims(input.begin(), input.begin() + axis)), outputs, inner},
               {0, input[axis] * inner, 0, 1}};
    offsets_ = reshape(constant(op.builder(), taps.sources), {count_, 1, outputs, 1}) * inner;
    weights_ = reshape(constant(op.builder(), taps.weights), {count_, 1, outputs, 1});
  }

  const Dims& output_dims() const { return output_; }

  Value forward(const Value& x) const {
    if (count_ > kMostUnrolledTaps) return reshape(sum(weighted(read(x, layout_, offsets_), weights_), {0}), output_);
    ir::Layout one = layout_;
    one.extents[0] = 1;
    Value total;
    for (int64_t tap = 0; tap < count_; ++tap) {
      const auto row = [&](const Value& table) { return slice(table, {tap, 0, 0, 0}, {1, 1, table.dim(2), 1}); };
      const Value term = weighted(read(x, one, row(offsets_)), row(weights_));
      total = total ? total + term : term;
    }
    return reshape(total, output_);
  }

  Value backward(const Value& gradient) const {
    const Value terms = weighted(reshape(gradient, Dims(layout_.extents.begin() + 1, layout_.extents.end())), weights_);
    return write(Fn::kAdd, full(terms.builder(), terms.dtype(), input_, 0), terms, layout_, offsets_);
  }

 private:
  Value weighted(const Value& x, const Value& weights) const {
    return is_weighted_ ? cast(x, DType::kFloat32) * weights : x;
  }

  Dims input_;
  Dims output_;
  bool is_weighted_;
  int64_t count_;
  ir::Layout layout_;
  Value offsets_;
  Value weights_;
};

std::array<Resampler, 2> resamplers(Lowering& op, Method method, const Dims& input, const Dims& output) {
  const Resampler rows(op, method, input, 1, output[1]);
  return {rows, Resampler(op, method, rows.output_dims(), 2, output[2])};
}

Shape resized(const Inference& op, const Shape& size) {
  const Shape images = op.input(0).with_rank(4);
  if (images[1] == 0 || images[2] == 0 || size[0] == 0 || size[1] == 0)
    throw invalid_argument("An image's height and width must be positive");
  if (op.input_count() == 4) {
    merge(merge(op.input(2), op.input(3)), {2});
  } else if (op.attr<bool>("align_corners") && Axis(op, 1, 1).has_half_pixels) {
    throw invalid_argument("If half_pixel_centers is True, align_corners must be False");
  }
  return {images[0], size[0], size[1], images[3]};
}

Shape resized_to_size(const Inference& op) { return resized(op, op.shape_value(1).with_rank(2)); }

Shape resized_to_original(const Inference& op) {
  const Shape original = op.input(1).with_rank(4);
  return merge(resized(op, {original[1], original[2]}), original);
}

Value resize(Lowering& op, Method method) {
  const auto [rows, columns] = resamplers(op, method, op.input(0).dims(), op.output_dims());
  return columns.forward(rows.forward(op.input(0)));
}

Value resize_gradient(Lowering& op, Method method) {
  const auto [rows, columns] = resamplers(op, method, op.output_dims(), op.input(0).dims());
  return cast(rows.backward(columns.backward(op.input(0))), op.attr<DType>("T"));
}

Attrs alignment_of(const Backprop& op) {
  return {{"align_corners", op.attr<bool>("align_corners")},
          {"half_pixel_centers", op.attr<bool>("half_pixel_centers")}};
}

// The gradient that another op gives by resizing back.
OpDef::GradientRule undone_by(const std::string& name) {
  return [name](Backprop& op) {
    const Output size =
        apply("Slice", {shape_of(op.input(0)), int_vector(op.graph(), {1}), int_vector(op.graph(), {2})});
    return apply(name, {op.grad(), size}, alignment_of(op));
  };
}

void define_ops(OpRegistry& registry) {
  const auto aligned = [&](const std::string& name, DTypeSet dtypes) -> OpDef& {
    return registry.op(name).attr("T", dtypes).attr("align_corners: bool", false);
  };
  const auto forward = [&](const std::string& name, Method method) -> OpDef& {
    return aligned(name, kRealTypes)
        .input("images: T")
        .known_input("size: int32")
        .output(method == Method::kNearest ? "resized_images: T" : "resized_images: float")
        .shape(resized_to_size)
        .lower([=](Lowering& op) { return resize(op, method); });
  };

  forward("ResizeArea", Method::kArea);

  for (const auto& [name, method] :
       {std::pair<std::string, Method>("ResizeBilinear", Method::kBilinear), {"ResizeBicubic", Method::kBicubic}}) {
    forward(name, method).attr("half_pixel_centers: bool", false).gradient([name](Backprop& op) {
      return kFloatTypes.contains(op.input(0).dtype())
                 ? apply(name + "Grad", {op.grad(), op.input(0)}, alignment_of(op))
                 : Output();
    });
    aligned(name + "Grad", kFloatTypes)
        .input("grads: float")
        .measured_input("original_image: T")
        .output("output: T")
        .attr("half_pixel_centers: bool", false)
        .shape(resized_to_original)
        .lower([method](Lowering& op) { return resize_gradient(op, method); })
        .gradient(undone_by(name));
  }

  forward("ResizeNearestNeighbor", Method::kNearest)
      .attr("half_pixel_centers: bool", false)
      .gradient(undone_by("ResizeNearestNeighborGrad"));
  aligned("ResizeNearestNeighborGrad", kRealTypes)
      .input("grads: T")
      .known_input("size: int32")
      .output("output: T")
      .attr("half_pixel_centers: bool", false)
      .shape(resized_to_size)
      .lower([](Lowering& op) { return resize_gradient(op, Method::kNearest); })
      .gradient(undone_by("ResizeNearestNeighbor"));

  const auto filtered = [](OpDef& op) -> OpDef& {
    return op.known_input("scale: float")
        .known_input("translation: float")
        .attr("kernel_type: string", "lanczos3")
        .attr("antialias: bool", true);
  };
  filtered(registry.op("ScaleAndTranslate").input("images: T").known_input("size: int32"))
      .output("resized_images: float")
      .attr("T", kRealTypes)
      .shape(resized_to_size)
      .lower([](Lowering& op) { return resize(op, Method::kFiltered); })
      .gradient([](Backprop& op) {
        Attrs attrs = op.node().attrs();
        attrs.erase("T");
        const Output original = cast(op.input(0), DType::kFloat32);
        return cast(apply("ScaleAndTranslateGrad", {op.grad(), original, op.input(2), op.input(3)}, attrs),
                    op.input(0).dtype());
      });
  filtered(registry.op("ScaleAndTranslateGrad").input("grads: T").measured_input("original_image: T"))
      .output("output: T")
      .attr("T", DTypeSet{DType::kFloat32})
      .shape(resized_to_original)
      .lower([](Lowering& op) { return resize_gradient(op, Method::kFiltered); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
