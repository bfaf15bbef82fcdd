// Cutting boxes out of images, at a common size.
#include <array>

#include "ops/family.h"

namespace tensormill::ops {
namespace {

// Where the crops' pixels fall on one axis of the image. Each broadcasts to [boxes, height, width, 1].
struct Samples {
  Value progress;  // From 0 at the box's first edge to 1 at its second.
  Value is_inside;
  std::array<Value, 2> neighbours;
  std::array<Value, 2> weights;
};

Samples samples_of(const Value& boxes, int axis, int64_t pixels, int64_t count, bool is_nearest) {
  const auto edge = [&](int64_t column) {
    return reshape(slice(boxes, {0, column}, {boxes.dim(0), 1}), {boxes.dim(0), 1, 1, 1});
  };
  Dims dims{1, 1, 1, 1};
  dims[1 + axis] = count;
  const Value steps = cast(iota(boxes.builder(), dims, 1 + axis), DType::kFloat32);
  const int64_t last = pixels - 1;
  const Value position = count > 1 ? edge(axis) * last + steps * ((edge(axis + 2) - edge(axis)) * last / (count - 1))
                                   : (edge(axis) + edge(axis + 2)) * 0.5 * last;
  const Value is_inside = (position >= 0) & (position <= last);
  const Value safe = select(is_inside, is_nearest ? floor(position + 0.5) : position, 0);
  const auto index = [&](Fn rounding) { return minimum(cast(map(rounding, safe), DType::kInt64), last); };
  const Value fraction = safe - floor(safe);
  return {count > 1 ? steps / (count - 1) : full_like(steps, 0.5),
          is_inside,
          {index(Fn::kFloor), index(Fn::kCeil)},
          {1 - fraction, fraction}};
}

// Like checked_indices, but with the error that TensorFlow gives here.
Value checked_images(const Value& indices, int64_t batch) {
  if (batch == 0 && indices.size() > 0) throw out_of_range("There are boxes, but no images");
  const Value wide = cast(indices, DType::kInt64);
  const Value ok = (wide >= 0) & (wide < batch);
  check(ok, fmt::format("box_ind holds {{}}, which is not in [0, {})", batch), {indices}, Code::kOutOfRange);
  return select(ok, wide, 0);
}

struct Crops {
  Crops(Lowering& op, const Value& boxes, const Value& box_indices, const Dims& images, const Dims& crops)
      : is_nearest(op.attr<std::string>("method") == "nearest"),
        images(images),
        rows(samples_of(boxes, 0, images[1], crops[1], is_nearest)),
        columns(samples_of(boxes, 1, images[2], crops[2], is_nearest)),
        image(reshape(checked_images(box_indices, images[0]), {crops[0], 1, 1, 1})),
        layout{crops, {0, 0, 0, 1}} {}

  // The four pixels around a sample are numbered in reading order.
  int corners() const { return is_nearest ? 1 : 4; }
  Value weight(int corner) const { return rows.weights[corner / 2] * columns.weights[corner % 2]; }
  Value offsets(int corner) const {
    return ((image * images[1] + rows.neighbours[corner / 2]) * images[2] + columns.neighbours[corner % 2]) * images[3];
  }
  Value pixel(const Value& x, int corner) const { return cast(read(x, layout, offsets(corner)), DType::kFloat32); }
  Value inside_or(const Value& x, float outside) const {
    return select(rows.is_inside & columns.is_inside, x, outside);
  }

  bool is_nearest;
  Dims images;
  Samples rows;
  Samples columns;
  Value image;
  ir::Layout layout;
};

// Checks that the four agree, and gives the shape of the crops.
Shape crops_shape(const Shape& images, const Shape& boxes, const Shape& box_indices, const Shape& crops) {
  const int64_t count = merge(merge(boxes, {kUnknown, 4})[0], box_indices.with_rank(1)[0]);
  if (images.with_rank(4)[1] == 0 || images[2] == 0 || crops[1] == 0 || crops[2] == 0) {
    throw invalid_argument("The heights and widths of images and crops must be positive");
  }
  return merge(crops, {count, kUnknown, kUnknown, images[3]});
}

Value crop(Lowering& op) {
  const Crops crops(op, op.input(1), op.input(2), op.input(0).dims(), op.output_dims());
  Value total = crops.pixel(op.input(0), 0) * crops.weight(0);
  for (int corner = 1; corner < crops.corners(); ++corner)
    total = total + crops.pixel(op.input(0), corner) * crops.weight(corner);
  return crops.inside_or(total, op.attr<float>("extrapolation_value"));
}

Value image_gradient(Lowering& op) {
  const Crops crops(op, op.input(1), op.input(2), op.output_dims(), op.input(0).dims());
  Value total = full(op.builder(), DType::kFloat32, op.output_dims(), 0);
  for (int corner = 0; corner < crops.corners(); ++corner) {
    total = write(Fn::kAdd, total, crops.inside_or(op.input(0) * crops.weight(corner), 0), crops.layout,
                  crops.offsets(corner));
  }
  return cast(total, op.attr<DType>("T"));
}

Value boxes_gradient(Lowering& op) {
  const Crops crops(op, op.input(2), op.input(3), op.input(1).dims(), op.input(0).dims());
  const auto rise = [&](int from, int to) { return crops.pixel(op.input(1), to) - crops.pixel(op.input(1), from); };
  const Value down =
      (rise(0, 2) * crops.columns.weights[0] + rise(1, 3) * crops.columns.weights[1]) * (crops.images[1] - 1);
  const Value across =
      (rise(0, 1) * crops.rows.weights[0] + rise(2, 3) * crops.rows.weights[1]) * (crops.images[2] - 1);
  const auto edge = [&](const Value& slope, const Value& share) {
    return reshape(sum(crops.inside_or(op.input(0) * slope * share, 0), {1, 2, 3}), {op.input(0).dim(0), 1});
  };
  return concat(std::array{edge(down, 1 - crops.rows.progress), edge(across, 1 - crops.columns.progress),
                           edge(down, crops.rows.progress), edge(across, crops.columns.progress)},
                1);
}

void define_ops(OpRegistry& registry) {
  registry.op("CropAndResize")
      .input("image: T")
      .input("boxes: float")
      .input("box_ind: int32")
      .known_input("crop_size: int32")
      .output("crops: float")
      .attr("T", kRealTypes)
      .attr("method: {bilinear, nearest}", "bilinear")
      .attr("extrapolation_value: float", 0.0)
      .shape([](const Inference& op) {
        const Shape size = op.shape_value(3).with_rank(2);
        return crops_shape(op.input(0), op.input(1), op.input(2), {kUnknown, size[0], size[1], kUnknown});
      })
      .lower(crop)
      .gradient([](Backprop& op) {
        const Output image = op.input(0);
        const Attrs attrs{{"T", image.dtype()}, {"method", op.attr<std::string>("method")}};
        return std::vector{
            op.needs(0) ? apply("CropAndResizeGradImage", {op.grad(), op.input(1), op.input(2), shape_of(image)}, attrs)
                        : Output(),
            apply("CropAndResizeGradBoxes", {op.grad(), image, op.input(1), op.input(2)})};
      });

  registry.op("CropAndResizeGradImage")
      .input("grads: float")
      .input("boxes: float")
      .input("box_ind: int32")
      .known_input("image_size: int32")
      .output("output: T")
      .attr("T", kFloatTypes)
      .attr("method: {bilinear, nearest}", "bilinear")
      .shape([](const Inference& op) {
        crops_shape(op.shape_value(3), op.input(1), op.input(2), op.input(0).with_rank(4));
        return op.shape_value(3).with_rank(4);
      })
      .lower(image_gradient);

  registry.op("CropAndResizeGradBoxes")
      .input("grads: float")
      .input("image: T")
      .input("boxes: float")
      .input("box_ind: int32")
      .output("output: float")
      .attr("T", kRealTypes)
      .attr("method: {bilinear}", "bilinear")
      .shape([](const Inference& op) {
        return Shape{crops_shape(op.input(1), op.input(2), op.input(3), op.input(0).with_rank(4))[0], 4};
      })
      .lower(boxes_gradient);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
