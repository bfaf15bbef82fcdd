// Drawing bounding boxes, and sampling crops that cover them.
#include <algorithm>
#include <cmath>

#include "ops/family.h"
#include "ops/image/box.h"
#include "ops/random/philox.h"
#include "ops/random/sampling.h"

namespace tensormill::ops {
namespace {

// Each box is an outline one pixel wide, in the next of the colours.
Tensor draw(const Tensor& images, const Tensor& boxes, const Tensor& colors) {
  const Tensor result = images.clone();
  const Tensor palette = ir::apply(Fn::kCast, images.dtype(), {&colors, 1});
  const auto [batch, height, width, channels] =
      std::tie(images.dims()[0], images.dims()[1], images.dims()[2], images.dims()[3]);
  if (colors.dims()[0] == 0 || channels > colors.dims()[1])
    throw invalid_argument("Colors of shape {} do not suit {} channels", to_string(colors.dims()), channels);
  if (images.size() == 0) return result;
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

  constexpr int64_t kMostAttempts = 1'000'000;  // No crop may suit, and the search must end.
  const int64_t attempts = std::min(op.attr<int64_t>("max_attempts"), kMostAttempts);
  if (attempts < 1) throw invalid_argument("max_attempts must be positive, but is {}", attempts);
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
