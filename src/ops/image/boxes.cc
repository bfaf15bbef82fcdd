// Bounding boxes, each [top, left, bottom, right] as fractions of an image: choosing among them, drawing and sampling.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/family.h"
#include "ops/random/philox.h"
#include "ops/random/sampling.h"

namespace tensormill::ops {
namespace {

struct Box {
  float top, left, bottom, right;

  // Either pair of opposite corners will do.
  static Box at(const Tensor& boxes, int64_t index) {
    const auto edge = [&](int column) { return static_cast<float>(boxes.number(4 * index + column)); };
    return {std::min(edge(0), edge(2)), std::min(edge(1), edge(3)), std::max(edge(0), edge(2)),
            std::max(edge(1), edge(3))};
  }

  float area() const { return std::max(bottom - top, 0.0F) * std::max(right - left, 0.0F); }

  float shared_area(const Box& other) const {
    return Box{std::max(top, other.top), std::max(left, other.left), std::min(bottom, other.bottom),
               std::min(right, other.right)}
        .area();
  }
};

// Greedily, from the best score down. Input 2 is the most to keep, and the last two are the thresholds.
Dims suppress(const KernelContext& op, int64_t count, const std::function<double(int64_t)>& score_of,
              const std::function<float(int64_t, int64_t)>& overlap) {
  const auto threshold = static_cast<float>(op.inputs().last(2)[0].number());
  const double least_score = op.inputs().back().number();
  std::vector<std::pair<double, int64_t>> candidates;
  for (int64_t i = 0; i < count; ++i) {
    if (const double score = score_of(i); score > least_score) candidates.emplace_back(-score, i);
  }
  std::ranges::sort(candidates);
  Dims kept;
  for (const auto& candidate : candidates) {
    if (std::ssize(kept) >= *op.input(2).data<int32_t>()) break;
    const int64_t index = candidate.second;
    if (std::ranges::none_of(kept, [&](int64_t better) { return overlap(index, better) > threshold; }))
      kept.push_back(index);
  }
  return kept;
}

// Where the boxes of one image and class, or their scores, lie among all the others.
struct Run {
  int64_t first = 0;
  int64_t step = 1;

  int64_t operator[](int64_t index) const { return first + index * step; }
};

Dims suppress_boxes(const KernelContext& op, int64_t count, Run box_at = {}, Run score_at = {}) {
  if (const double limit = op.inputs().last(2)[0].number(); !(limit >= 0 && limit <= 1))
    throw invalid_argument("iou_threshold must be in [0, 1], not {}", limit);
  std::vector<Box> boxes;
  for (int64_t i = 0; i < count; ++i) boxes.push_back(Box::at(op.input(0), box_at[i]));
  const auto score_of = [&](int64_t i) { return op.input(1).number(score_at[i]); };
  return suppress(op, count, score_of, [&](int64_t i, int64_t j) {
    const float shared = boxes[i].shared_area(boxes[j]);
    return shared > 0 ? shared / (boxes[i].area() + boxes[j].area() - shared) : 0;
  });
}

std::vector<Shape> combined_shapes(const Inference& op) {
  const Shape boxes = merge(op.input(0), {kUnknown, kUnknown, kUnknown, 4});
  const Shape scores = merge(op.input(1), {boxes[0], boxes[1], kUnknown});
  const int64_t classes = boxes[2] == 1 || boxes[2] == kUnknown ? scores[2] : merge(boxes[2], scores[2]);
  for (const Shape& scalar : op.inputs().subspan(2)) scalar.with_rank(0);
  const int64_t per_class = op.shape_value(2).with_rank(1)[0];
  int64_t slots = op.shape_value(3).with_rank(1)[0];
  if (per_class == 0 || slots == 0)
    throw invalid_argument("The most boxes for each class, and in all, must be positive");
  if (op.attr<bool>("pad_per_class") && slots != kUnknown) {
    slots =
        per_class == kUnknown || classes == kUnknown ? kUnknown : std::min(slots, per_class * std::min(classes, slots));
  }
  return {{scores[0], slots, 4}, {scores[0], slots}, {scores[0], slots}, {scores[0]}};
}

// Each class is suppressed apart, and the best of all that remain fill the image's slots.
std::vector<Tensor> suppress_combined(const KernelContext& op) {
  struct Detection {
    float score;
    int64_t label, box;
  };
  const auto [batch, count, classes] = std::tie(op.input(1).dims()[0], op.input(1).dims()[1], op.input(1).dims()[2]);
  const int64_t kinds = op.input(0).dims()[2];  // One box for all classes, or one for each.
  const int64_t slots = op.output_shape(1)[1];
  if (op.input(2).number() < 0 || slots < 0) throw invalid_argument("The most boxes to keep cannot be negative");
  const auto zeros = [](Dims dims) { return Tensor::filled(DType::kFloat32, std::move(dims), 0); };
  const std::vector results{zeros({batch, slots, 4}), zeros({batch, slots}), zeros({batch, slots}),
                            Tensor(DType::kInt32, {batch})};
  const bool clips = op.attr<bool>("clip_boxes");
  for (int64_t image = 0; image < batch; ++image) {
    std::vector<Detection> found;
    for (int64_t label = 0; label < classes && count > 0; ++label) {
      const Run box_at{image * count * kinds + label % kinds, kinds};
      const Run score_at{image * count * classes + label, classes};
      for (const int64_t i : suppress_boxes(op, count, box_at, score_at)) {
        found.push_back({op.input(1).data<float>()[score_at[i]], label, box_at[i]});
      }
    }
    std::ranges::sort(found, {}, [](const Detection& each) { return std::tuple(-each.score, each.label, each.box); });
    found.resize(std::min<int64_t>(std::ssize(found), slots));
    results[3].data<int32_t>()[image] = static_cast<int32_t>(found.size());
    for (int64_t slot = image * slots; const Detection& detection : found) {
      const float* edges = op.input(0).data<float>() + 4 * detection.box;
      std::transform(edges, edges + 4, results[0].data<float>() + 4 * slot,
                     [&](float edge) { return clips ? std::clamp(edge, 0.0F, 1.0F) : edge; });
      results[1].data<float>()[slot] = detection.score;
      results[2].data<float>()[slot++] = static_cast<float>(detection.label);
    }
  }
  return results;
}

Shape suppressed_shape(const Inference& op, int64_t columns) {
  merge(op.input(0), {op.input(1).with_rank(1)[0], columns});
  for (const Shape& scalar : op.inputs().subspan(2)) scalar.with_rank(0);
  return {kUnknown};
}

// Each box is an outline one pixel wide, in the next of the colours.
Tensor draw(const Tensor& images, const Tensor& boxes, const Tensor& colors) {
  const Tensor result = images.clone();
  const Tensor palette = ir::apply(Fn::kCast, images.dtype(), {&colors, 1});
  const auto [batch, height, width, channels] =
      std::tie(images.dims()[0], images.dims()[1], images.dims()[2], images.dims()[3]);
  if (colors.dims()[0] == 0 || channels > colors.dims()[1])
    throw invalid_argument("Colors of shape {} do not suit {} channels", to_string(colors.dims()), channels);
  const int64_t count = boxes.dims()[1];
  for (int64_t box = 0; box < batch * count; ++box) {
    const auto edge = [&](int column, int64_t pixels) {
      const float position = boxes.data<float>()[4 * box + column] * static_cast<float>(pixels - 1);
      return std::isnan(position) ? -1
                                  : static_cast<int64_t>(std::clamp<double>(position, -1, static_cast<double>(pixels)));
    };
    const auto [top, left, bottom, right] =
        std::array{edge(0, height), edge(1, width), edge(2, height), edge(3, width)};
    for (int64_t y = std::max<int64_t>(top, 0); y <= std::min(bottom, height - 1); ++y) {
      for (int64_t x = std::max<int64_t>(left, 0); x <= std::min(right, width - 1); ++x) {
        if (y != top && y != bottom && x != left && x != right) continue;
        copy_elements(palette, box % count % colors.dims()[0] * colors.dims()[1], result,
                      ((box / count * height + y) * width + x) * channels, channels);
      }
    }
  }
  return result;
}

std::vector<Tensor> sample_crop(KernelContext& op) {
  const Dims size = op.input(0).integers();
  const auto& ratios = op.attr<std::vector<float>>("aspect_ratio_range");
  const auto& areas = op.attr<std::vector<float>>("area_range");
  if (ratios.size() != 2 || areas.size() != 2 || !(ratios[0] > 0 && ratios[1] > 0 && areas[0] > 0 && areas[1] <= 1)) {
    throw invalid_argument("aspect_ratio_range must be two positive numbers, and area_range two in (0, 1]");
  }
  if (size[0] <= 0 || size[1] <= 0) throw invalid_argument("The image's size {} must be positive", to_string(size));
  std::vector<Box> objects;
  for (int64_t i = 0; i < op.input(1).size() / 4; ++i) objects.push_back(Box::at(op.input(1), i));
  if (objects.empty() && !op.attr<bool>("use_image_if_no_bounding_boxes")) {
    throw invalid_argument("No bounding boxes were given, and use_image_if_no_bounding_boxes is False");
  }
  if (objects.empty()) objects.push_back({0, 0, 1, 1});

  const int64_t attempts = op.attr<int64_t>("max_attempts");
  WordStream words(op.reserve_random(attempts));
  const auto between = [&](double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(words.next()), -32);
  };
  const auto [height, width] = std::array{static_cast<double>(size[0]), static_cast<double>(size[1])};
  const auto crop_of = [&](double top, double left, double rows, double columns) {
    const auto integers = [&](double y, double x, int64_t channel) {
      return Tensor::of_integers(op.input(0).dtype(), {static_cast<int64_t>(y), static_cast<int64_t>(x), channel});
    };
    const Tensor box(DType::kFloat32, {1, 1, 4});
    std::ranges::copy(std::array{top / height, left / width, (top + rows) / height, (left + columns) / width},
                      box.data<float>());
    return std::vector{integers(top, left, 0), integers(rows, columns, -1), box};
  };
  for (int64_t attempt = 0; attempt < attempts; ++attempt) {
    const double ratio = between(ratios[0], ratios[1]);
    const double fewest = std::ceil(std::sqrt(areas[0] * height * width / ratio));
    const double most = std::floor(std::min({std::sqrt(areas[1] * height * width / ratio), height, width / ratio}));
    const double rows = std::floor(between(fewest, most + 1));
    const double columns = std::round(rows * ratio);
    if (!(fewest <= most && columns >= 1)) continue;
    const double top = std::floor(between(0, height - rows + 1));
    const std::vector<Tensor> crop = crop_of(top, std::floor(between(0, width - columns + 1)), rows, columns);
    const auto is_covered = [&](const Box& object) {
      return object.shared_area(Box::at(crop[2], 0)) >= op.input(2).number() * object.area();
    };
    if (std::ranges::any_of(objects, is_covered)) return crop;
  }
  return crop_of(0, 0, height, width);
}

void define_ops(OpRegistry& registry) {
  const auto box_suppression = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .input("boxes: T")
        .input("scores: T")
        .known_input("max_output_size: int32")
        .input("iou_threshold: T_threshold")
        .input("score_threshold: T_threshold")
        .output("selected_indices: int32")
        .attr("T", kFloatTypes, DType::kFloat32)
        .attr("T_threshold", kFloatTypes, DType::kFloat32)
        .no_gradient();
  };
  box_suppression("NonMaxSuppressionV3")
      .shape([](const Inference& op) { return suppressed_shape(op, 4); })
      .kernel(
          [](KernelContext& op) { return Tensor::of_integers(DType::kInt32, suppress_boxes(op, op.input(1).size())); });

  box_suppression("NonMaxSuppressionV4")
      .output("valid_outputs: int32")
      .attr("pad_to_max_output_size: bool", false)
      .shape([](const Inference& op) {
        const Shape unpadded = suppressed_shape(op, 4);
        return std::vector{op.attr<bool>("pad_to_max_output_size") ? merge(unpadded, op.shape_value(2)) : unpadded,
                           Shape::scalar()};
      })
      .kernel([](KernelContext& op) {
        Dims kept = suppress_boxes(op, op.input(1).size());
        const auto count = static_cast<int32_t>(kept.size());
        if (op.output_shape(0).is_known()) kept.resize(op.output_shape(0)[0]);
        return std::vector{Tensor::of_integers(DType::kInt32, kept), Tensor::scalar(count)};
      });

  registry.op("NonMaxSuppressionWithOverlaps")
      .input("overlaps: float")
      .input("scores: float")
      .input("max_output_size: int32")
      .input("overlap_threshold: float")
      .input("score_threshold: float")
      .output("selected_indices: int32")
      .shape([](const Inference& op) { return suppressed_shape(op, op.input(1).with_rank(1)[0]); })
      .kernel([](KernelContext& op) {
        const auto overlap = [&](int64_t i, int64_t j) {
          return op.input(0).data<float>()[i * op.input(1).size() + j];
        };
        const auto score_of = [&](int64_t i) { return op.input(1).number(i); };
        return Tensor::of_integers(DType::kInt32, suppress(op, op.input(1).size(), score_of, overlap));
      })
      .no_gradient();

  registry.op("CombinedNonMaxSuppression")
      .input("boxes: float")
      .input("scores: float")
      .known_input("max_output_size_per_class: int32")
      .known_input("max_total_size: int32")
      .input("iou_threshold: float")
      .input("score_threshold: float")
      .output("nmsed_boxes: float")
      .output("nmsed_scores: float")
      .output("nmsed_classes: float")
      .output("valid_detections: int32")
      .attr("pad_per_class: bool", false)
      .attr("clip_boxes: bool", true)
      .shape(combined_shapes)
      .kernel(suppress_combined)
      .no_gradient();

  registry.op("DrawBoundingBoxesV2")
      .input("images: T")
      .input("boxes: float")
      .input("colors: float")
      .output("output: T")
      .attr("T", kFloatTypes, DType::kFloat32)
      .shape([](const Inference& op) {
        merge(op.input(1), {op.input(0).with_rank(4)[0], kUnknown, 4});
        op.input(2).with_rank(2);
        return op.input(0).with_rank(4);
      })
      .kernel([](KernelContext& op) { return draw(op.input(0), op.input(1), op.input(2)); })
      .no_gradient();

  random_op(registry, "SampleDistortedBoundingBoxV2")
      .input("image_size: T")
      .input("bounding_boxes: float")
      .input("min_object_covered: float")
      .output("begin: T")
      .output("size: T")
      .output("bboxes: float")
      .attr("T", kSignedIntegerTypes)
      .attr("aspect_ratio_range: list(float)", std::vector{0.75F, 1.33F})
      .attr("area_range: list(float)", std::vector{0.05F, 1.0F})
      .attr("max_attempts: int", int64_t{100})
      .attr("use_image_if_no_bounding_boxes: bool", false)
      .shape([](const Inference& op) {
        merge(op.input(1), {kUnknown, kUnknown, 4});
        op.input(2).with_rank(0);
        return std::vector{merge(op.input(0), {3}), Shape{3}, Shape{1, 1, 4}};
      })
      .kernel(sample_crop);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
