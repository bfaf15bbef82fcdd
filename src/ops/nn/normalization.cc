// Normalising images: each channel over the batch, or each pixel over nearby channels.
#include <algorithm>

#include "ops/array/rows.h"
#include "ops/math/elementwise.h"
#include "ops/nn/windows.h"

namespace tensormill::ops {
namespace {

// Batch normalisation needs no transposes: its vectors take a shape that broadcasts along the channel axis.
Dims pooled_axes(const OpContext& op) {
  Dims axes = first_rows(std::ssize(op.attr<std::string>("data_format")));
  axes.erase(is_channels_first(op) ? axes.begin() + 1 : axes.end() - 1);
  return axes;
}

Dims vector_dims(const OpContext& op, int64_t channels) {
  Dims dims(is_channels_first(op) ? pooled_axes(op).size() : 1, 1);
  dims[0] = channels;
  return dims;
}

// Whether the op reads the running moments: in their place, or to move them towards the batch's.
bool has_moments(const OpContext& op) {
  return !op.attr<bool>("is_training") || op.attr<float>("exponential_avg_factor") != 1;
}

// The images' shape, refined by the vectors that must have a number for each channel.
Shape with_channels(const Inference& op, const Shape& images, std::span<const Shape> vectors) {
  Dims dims = to_channels_last(op, images).dims();
  for (const Shape& vector : vectors) dims.back() = merge(dims.back(), vector.with_rank(1)[0]);
  return from_channels_last(op, dims);
}

class Channels {
 public:
  Channels(const Lowering& op, const Value& images) : op_(op) {
    for (const int64_t axis : pooled_axes(op)) count_ *= static_cast<double>(images.dim(axis));
  }

  double count() const { return count_; }  // Of the elements in one channel.
  Value total(const Value& x) const { return sum(x, pooled_axes(op_)); }
  Value spread(const Value& vector) const { return reshape(vector, vector_dims(op_, vector.size())); }
  Value inverse_deviation(const Value& variance) const { return 1 / sqrt(variance + op_.attr<float>("epsilon")); }

 private:
  const Lowering& op_;
  double count_ = 1;
};

// Gives y, the mean and the variance for the user, and those that the gradient needs.
std::vector<Value> normalize_batch(const Lowering& op) {
  const Value x = widen(op.input(0));
  const Value& scale = op.input(1);
  const Value& offset = op.input(2);
  const Channels channels(op, x);
  if (!op.attr<bool>("is_training")) {
    const Value& mean = op.input(3);
    const Value& variance = op.input(4);
    const Value factor = scale * channels.inverse_deviation(variance);
    const Value y = x * channels.spread(factor) + channels.spread(offset - mean * factor);
    return {cast(y, op.input(0).dtype()), mean, variance, mean, variance};
  }

  // One pass gives both moments. In float64 the squares are exact, and their mean has digits to spare for cancelling.
  const double count = channels.count();
  const Value wide = cast(x, DType::kFloat64);
  const Value wide_mean = channels.total(wide) / count;
  const Value mean = cast(wide_mean, x.dtype());
  const Value variance = cast(maximum(channels.total(wide * wide) / count - wide_mean * wide_mean, 0), x.dtype());
  const Value factor = scale * channels.inverse_deviation(variance);
  const Value y = (x - channels.spread(mean)) * channels.spread(factor) + channels.spread(offset);
  const auto running = [&](int index, const Value& moment) {
    const float weight = op.attr<float>("exponential_avg_factor");
    return has_moments(op) ? (1 - weight) * op.input(index) + weight * moment : moment;
  };
  return {cast(y, op.input(0).dtype()), running(3, mean), running(4, variance * (count / std::max(count - 1, 1.0))),
          mean, variance};
}

std::vector<Value> normalize_batch_back(const Lowering& op) {
  Value gradient = widen(op.input(0));
  const Channels channels(op, gradient);
  const Value centred = widen(op.input(1)) - channels.spread(op.input(3));
  const Value inverse = channels.inverse_deviation(op.input(4));
  const Value by_offset = channels.total(gradient);
  // The moments of an empty batch are NaN, which must not reach the weights.
  const Value by_scale = channels.count() == 0 ? by_offset : channels.total(gradient * centred) * inverse;
  if (op.attr<bool>("is_training")) {
    gradient = gradient - channels.spread(by_offset / channels.count()) -
               centred * channels.spread(by_scale * inverse / channels.count());
  }
  const Value nothing = full(op.builder(), by_scale.dtype(), {0}, 0);
  const Value by_x = gradient * channels.spread(op.input(2) * inverse);
  return {cast(by_x, op.input(0).dtype()), by_scale, by_offset, nothing, nothing};
}

// The gradient op computes scale * inverse * project(g), sum(g * unit) and sum(g). Here a, b and c are their gradients.
std::vector<Output> second_derivative(Backprop& op) {
  const auto wide = [](Output x) { return x.dtype() == DType::kFloat32 ? x : cast(x, DType::kFloat32); };
  const auto spread = [&](Output vector) { return reshape(vector, int_vector(op.graph(), vector_dims(op, -1))); };
  const Output axes = int_vector(op.graph(), pooled_axes(op));
  const auto mean = [&](Output x) { return apply("Mean", {x, axes}, {{"keep_dims", true}}); };

  const bool is_training = op.attr<bool>("is_training");
  const Output g = wide(op.input(0));
  const Output x = wide(op.input(1));
  const Output centred = x - (is_training ? mean(x) : spread(op.input(3)));
  const Output variance = is_training ? mean(centred * centred) : spread(op.input(4));
  const Output inverse = apply("Rsqrt", {variance + op.attr<float>("epsilon")});
  const Output unit = centred * inverse;
  const Output factor = spread(op.input(2)) * inverse;
  const auto project = [&](Output v) { return is_training ? v - mean(v) - unit * mean(v * unit) : v; };

  const Output a = wide(op.grad(0));
  const Output b = spread(op.grad(1));
  const Output c = spread(op.grad(2));
  const Output agreement = a * project(g);
  Output by_x = b * g;
  if (is_training) {
    by_x = project(by_x - factor * (a * mean(g * unit) + g * mean(a * unit))) - factor * unit * mean(agreement);
  }
  const DType dtype = op.input(0).dtype();
  return {cast(factor * project(a) + b * unit + c, dtype), cast(by_x * inverse, dtype),
          apply("Sum", {agreement * inverse, axes})};
}

// The second version lets the images be of half precision. The third takes volumes, and adds an output that only
// cuDNN would use.
void define_batch_norm(OpRegistry& registry, int version) {
  const std::string suffix = version == 1 ? "" : fmt::format("V{}", version);
  const std::string vector = version == 1 ? ": T" : ": U";
  const DTypeSet float32{DType::kFloat32};
  const auto define = [&](const std::string& name) -> OpDef& {
    OpDef& op = registry.op(name + suffix)
                    .attr("T", version == 1 ? float32 : float32 | kHalfTypes)
                    .attr("epsilon: float", 0.0001)
                    .attr(version == 3 ? "data_format: {NHWC, NCHW, NDHWC, NCDHW}" : kDataFormat, "NHWC")
                    .attr("is_training: bool", true);
    return version == 1 ? op : op.attr("U", float32);
  };

  OpDef& forward = define("FusedBatchNorm").input("x: T").output("y: T").attr("exponential_avg_factor: float", 1.0);
  for (const char* name : {"scale", "offset", "mean", "variance"}) forward.input(name + vector);
  for (const char* name : {"batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2"}) {
    forward.output(name + vector);
  }
  if (version == 3) forward.output("reserve_space_3: U");
  forward
      .shape([version](const Inference& op) {
        const Shape images = with_channels(op, op.input(0), op.inputs().subspan(1, has_moments(op) ? 4 : 2));
        std::vector shapes(5, Shape{to_channels_last(op, images)[-1]});
        shapes[0] = images;
        if (version == 3) shapes.push_back(Shape::scalar());
        return shapes;
      })
      .lower([version](Lowering& op) {
        std::vector<Value> outputs = normalize_batch(op);
        if (version == 3) outputs.push_back(full(op.builder(), DType::kFloat32, {}, 0));
        return outputs;
      })
      .gradient([version, suffix](Backprop& op) {
        std::vector inputs{op.grad(), op.input(0), op.input(1), op.output(3), op.output(4)};
        if (version == 3) inputs.push_back(op.output(5));
        std::vector<Output> gradients = apply_all_alike(op, "FusedBatchNormGrad" + suffix, std::move(inputs));
        gradients.resize(3);
        return gradients;
      });

  OpDef& backward = define("FusedBatchNormGrad")
                        .input("y_backprop: T")
                        .input("x: T")
                        .input(version == 1 ? "scale: T" : "scale: float32")
                        .input("reserve_space_1" + vector)
                        .input("reserve_space_2" + vector)
                        .output("x_backprop: T")
                        .output("scale_backprop" + vector)
                        .output("offset_backprop" + vector);
  if (version == 3) backward.measured_input("reserve_space_3: U");
  for (const int spare : {3, 4})
    backward.output(fmt::format("reserve_space_{}{}", spare + (version == 3 ? 1 : 0), vector));
  backward
      .shape([](const Inference& op) {
        const Shape images = with_channels(op, merge_inputs(op), op.inputs().subspan(2, 3));
        const Shape channels{to_channels_last(op, images)[-1]};
        return std::vector{images, channels, channels, Shape{0}, Shape{0}};
      })
      .lower(normalize_batch_back)
      .gradient(second_derivative);
}

// What TensorFlow had before 1.0, and the first Inception graphs hold. The moments are given.
void define_global_normalization(OpRegistry& registry) {
  OpDef& definition = registry.op("BatchNormWithGlobalNormalization");
  for (const std::string name : {"t", "m", "v", "beta", "gamma"}) definition.input(name + ": T");
  definition.output("result: T")
      .attr("T", kFloatTypes)
      .attr("variance_epsilon: float")
      .attr("scale_after_normalization: bool")
      .shape([](const Inference& op) { return with_channels(op, op.input(0), op.inputs().subspan(1)); })
      .lower([](Lowering& op) {
        const Value inverse = 1 / sqrt(op.input(2) + op.attr<float>("variance_epsilon"));
        const Value factor = op.attr<bool>("scale_after_normalization") ? inverse * op.input(4) : inverse;
        return (op.input(0) - op.input(1)) * factor + op.input(3);
      })
      .gradient([](Backprop& op) {
        const auto total = [&](Output x) { return apply("BiasAddGrad", {x}); };
        const bool scales = op.attr<bool>("scale_after_normalization");
        const Output inverse = apply("Rsqrt", {op.input(2) + op.attr<float>("variance_epsilon")});
        const Output factor = scales ? inverse * op.input(4) : inverse;
        const Output by_factor = total(op.grad() * (op.input(0) - op.input(1)));
        return std::vector{op.grad() * factor, -total(op.grad()) * factor,
                           -0.5 * by_factor * factor * inverse * inverse, total(op.grad()),
                           scales ? by_factor * inverse : zeros_like(op.input(4))};
      });
}

// The sum over the channels within the op's radius of each.
Value neighbourhood_sum(const Lowering& op, const Value& x) {
  constexpr int64_t kUnrolledRadius = 8;
  const int64_t radius = std::min(op.attr<int64_t>("depth_radius"), x.dim(3));
  const Dims margin{0, 0, 0, radius};
  const Value padded = pad(x, margin, margin, 0);
  if (radius > kUnrolledRadius) {
    ir::Layout windows = ir::slice_layout(padded.dims(), Dims(4, 0), x.dims());
    windows.extents.push_back(2 * radius + 1);
    windows.strides.push_back(1);
    return sum(read(padded, windows), {4});
  }
  Value total = slice(padded, Dims(4, 0), x.dims());
  for (int64_t tap = 1; tap <= 2 * radius; ++tap) total = total + slice(padded, {0, 0, 0, tap}, x.dims());
  return total;
}

Value local_energy(const Lowering& op, const Value& x) {
  return op.attr<float>("bias") + op.attr<float>("alpha") * neighbourhood_sum(op, x * x);
}

// The usual exponents need only square roots.
Value damping(const Lowering& op, const Value& energy) {
  const float beta = op.attr<float>("beta");
  if (beta == 0.5F) return 1 / sqrt(energy);
  return beta == 0.75F ? 1 / (sqrt(energy) * sqrt(sqrt(energy))) : pow(energy, -beta);
}

void define_local_response(OpRegistry& registry) {
  const auto define = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .output("output: T")
        .attr("T", kFloatTypes, DType::kFloat32)
        .attr("depth_radius: int", int64_t{5})
        .attr("bias: float", 1.0)
        .attr("alpha: float", 1.0)
        .attr("beta: float", 0.5)
        .shape([](const Inference& op) {
          if (op.attr<int64_t>("depth_radius") < 0) throw invalid_argument("depth_radius must not be negative");
          Shape images = Shape::of_rank(4);
          for (const Shape& input : op.inputs()) images = merge(images, input);
          return images;
        });
  };
  define("LRN")
      .input("input: T")
      .lower([](Lowering& op) {
        const Value x = widen(op.input(0));
        return cast(x * damping(op, local_energy(op, x)), op.input(0).dtype());
      })
      .gradient([](Backprop& op) { return apply_alike(op, "LRNGrad", {op.grad(), op.input(0), op.output()}); });

  define("LRNGrad").input("input_grads: T").input("input_image: T").input("output_image: T").lower([](Lowering& op) {
    const Value gradient = widen(op.input(0));
    const Value x = widen(op.input(1));
    const Value energy = local_energy(op, x);
    const Value shared = neighbourhood_sum(op, gradient * widen(op.input(2)) / energy);
    const float slope = 2 * op.attr<float>("alpha") * op.attr<float>("beta");
    return cast(gradient * damping(op, energy) - slope * x * shared, op.input(0).dtype());
  });
}

void define_ops(OpRegistry& registry) {
  for (const int version : {1, 2, 3}) define_batch_norm(registry, version);
  define_global_normalization(registry);
  define_local_response(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
