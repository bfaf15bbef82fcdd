// Non-maximum suppression: choosing the best of boxes that overlap.
#include <algorithm>
#include <cmath>
#include <queue>

#include "ops/array/rows.h"
#include "ops/family.h"
#include "ops/image/box.h"

namespace tensormill::ops {
namespace {

struct Thresholds {
  float overlap = 0;
  double score = -HUGE_VAL;
  float softness = 0;  // If positive, an overlap only lowers a score, by a Gaussian with this variance.

  // Each version of the op has more of them as inputs from `first` on.
  static Thresholds in(const KernelContext& op, int first = 3) {
    const auto given = [&](int i, double otherwise) {
      return first + i < op.input_count() ? op.input(first + i).number() : otherwise;
    };
    const double fixed = op.input_count() == first ? op.attr<float>("iou_threshold") : 0;
    return {static_cast<float>(given(0, fixed)), given(1, -HUGE_VAL), static_cast<float>(given(2, 0))};
  }
};

struct Candidate {
  double score;
  int64_t index;
  size_t rivals_met = 0;  // How many of the kept boxes have had their effect on the score.

  bool operator<(const Candidate& other) const { return std::pair(score, other.index) < std::pair(other.score, index); }
};

// Greedily, from the best score down. Input 2 is the most to keep. A candidate whose score falls waits its turn again.
std::vector<Candidate> suppress(const KernelContext& op, const Thresholds& limits, int64_t count,
                                const std::function<double(int64_t)>& score_of,
                                const std::function<float(int64_t, int64_t)>& overlap) {
  const int64_t most = *op.input(2).data<int32_t>();
  if (most < 0) throw invalid_argument("The most boxes to keep cannot be negative");
  std::priority_queue<Candidate> waiting;
  for (int64_t i = 0; i < count; ++i) {
    if (const double score = score_of(i); score > limits.score) waiting.push({score, i});
  }
  std::vector<Candidate> kept;
  while (!waiting.empty() && std::ssize(kept) < most) {
    Candidate next = waiting.top();
    waiting.pop();
    const double before = next.score;
    for (; next.rivals_met < kept.size() && next.score > limits.score; ++next.rivals_met) {
      const float shared = overlap(next.index, kept[next.rivals_met].index);
      if (limits.softness > 0) {
        next.score *= std::exp(-shared * shared / (2 * limits.softness));
      } else if (shared > limits.overlap) {
        next.score = -HUGE_VAL;
      }
    }
    if (next.score == before) {
      kept.push_back(next);
    } else if (next.score > limits.score) {
      waiting.push(next);
    }
  }
  return kept;
}

// The indices, then the scores and their number, as far as the op has outputs for them.
std::vector<Tensor> selection(const KernelContext& op, const std::vector<Candidate>& kept) {
  const int64_t slots = op.output_shape(0).is_known() ? op.output_shape(0)[0] : std::ssize(kept);
  const Tensor indices = Tensor::filled(DType::kInt32, {slots}, 0);
  const Tensor scores = Tensor::filled(DType::kFloat64, {slots}, 0);
  for (size_t i = 0; i < kept.size(); ++i) {
    indices.data<int32_t>()[i] = static_cast<int32_t>(kept[i].index);
    scores.data<double>()[i] = kept[i].score;
  }
  std::vector outputs{indices};
  if (op.node().output_count() == 3) outputs.push_back(converted(scores, op.input(1).dtype()));
  if (op.node().output_count() > 1) outputs.push_back(Tensor::scalar(static_cast<int32_t>(kept.size())));
  return outputs;
}

// Where the boxes of one image and class, or their scores, lie among all the others.
struct Run {
  int64_t first = 0;
  int64_t step = 1;

  int64_t operator[](int64_t index) const { return first + index * step; }
};

std::vector<Candidate> suppress_boxes(const KernelContext& op, const Thresholds& limits, int64_t count, Run box_at = {},
                                      Run score_at = {}) {
  if (!(limits.overlap >= 0 && limits.overlap <= 1))
    throw invalid_argument("iou_threshold must be in [0, 1], not {}", limits.overlap);
  if (!(limits.softness >= 0))
    throw invalid_argument("soft_nms_sigma must not be negative, but is {}", limits.softness);
  std::vector<Box> boxes;
  for (int64_t i = 0; i < count; ++i) boxes.push_back(Box::at(op.input(0), box_at[i]));
  const auto score_of = [&](int64_t i) { return op.input(1).number(score_at[i]); };
  return suppress(op, limits, count, score_of, [&](int64_t i, int64_t j) {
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
      for (const Candidate& kept : suppress_boxes(op, Thresholds::in(op, 4), count, box_at, score_at)) {
        found.push_back({static_cast<float>(kept.score), label, box_at[kept.index]});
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

std::vector<Shape> selection_shapes(const Inference& op, int64_t columns) {
  merge(op.input(0), {op.input(1).with_rank(1)[0], columns});
  for (const Shape& scalar : op.inputs().subspan(2)) scalar.with_rank(0);
  if (op.node().output_count() == 1) return {Shape{kUnknown}};
  const Shape kept = op.attr<bool>("pad_to_max_output_size") ? op.shape_value(2).with_rank(1) : Shape{kUnknown};
  std::vector shapes(op.node().output_count(), kept);
  shapes.back() = Shape::scalar();
  return shapes;
}

void define_ops(OpRegistry& registry) {
  const auto version = [&](int number) -> OpDef& {
    const std::string type = number == 1 ? ": float" : ": T";
    const std::string threshold_type = number == 5 ? type : ": T_threshold";
    OpDef& definition = registry.op(number == 1 ? "NonMaxSuppression" : fmt::format("NonMaxSuppressionV{}", number))
                            .input("boxes" + type)
                            .input("scores" + type)
                            .known_input("max_output_size: int32")
                            .output("selected_indices: int32")
                            .shape([](const Inference& op) { return selection_shapes(op, 4); })
                            .kernel([](KernelContext& op) {
                              return selection(op, suppress_boxes(op, Thresholds::in(op), op.input(1).size()));
                            })
                            .no_gradient();
    if (number >= 2) definition.input("iou_threshold" + threshold_type).attr("T", kFloatTypes, DType::kFloat32);
    if (number >= 2 && number < 5) definition.attr("T_threshold", kFloatTypes, DType::kFloat32);
    if (number >= 3) definition.input("score_threshold" + threshold_type);
    if (number >= 4) definition.attr("pad_to_max_output_size: bool", false);
    return definition;
  };
  version(1).attr("iou_threshold: float", 0.5);
  version(2);
  version(3);
  version(4).output("valid_outputs: int32");
  version(5).input("soft_nms_sigma: T").output("selected_scores: T").output("valid_outputs: int32");

  registry.op("NonMaxSuppressionWithOverlaps")
      .input("overlaps: float")
      .input("scores: float")
      .input("max_output_size: int32")
      .input("overlap_threshold: float")
      .input("score_threshold: float")
      .output("selected_indices: int32")
      .shape([](const Inference& op) { return selection_shapes(op, op.input(1).with_rank(1)[0]); })
      .kernel([](KernelContext& op) {
        const auto overlap = [&](int64_t i, int64_t j) {
          return op.input(0).data<float>()[i * op.input(1).size() + j];
        };
        const auto score_of = [&](int64_t i) { return op.input(1).number(i); };
        return selection(op, suppress(op, Thresholds::in(op), op.input(1).size(), score_of, overlap));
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
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
