// Softmax, the losses built on it, and other measures of a model. Classes lie along the last axis.
#include <utility>

#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

// Subtracting each row's greatest logit changes nothing, and keeps the exponentials from overflowing.
struct Softmax {
  explicit Softmax(const Value& logits)
      : classes{logits.rank() - 1},
        greatest(reduce(Fn::kMax, widen(logits), classes, true)),
        shifted(widen(logits) - greatest),
        weights(exp(shifted)),
        total(sum(weights, classes, true)) {}

  Value probabilities() const { return weights / total; }
  Value log_probabilities() const { return shifted - log(total); }

  Dims classes;
  Value greatest;
  Value shifted;
  Value weights;
  Value total;
};

// A column holding one element of each row of a matrix, for a column of indices that are in range.
Value pick(const Value& matrix, const Value& indices) {
  return read(matrix, {.extents = {matrix.dim(0), 1}, .strides = {matrix.dim(1), 0}}, indices);
}

Value as_column(const Value& vector) { return reshape(vector, {vector.size(), 1}); }
Output as_column(Output vector) { return apply("ExpandDims", {vector, int_scalar(vector.graph(), -1)}); }

Output sum_over_classes(Output x) { return apply("Sum", {x, int_scalar(x.graph(), -1)}, {{"keep_dims", true}}); }

Output softmax_gradient(Output probabilities, Output gradient) {
  return (gradient - sum_over_classes(gradient * probabilities)) * probabilities;
}

void define_softmax(OpRegistry& registry) {
  const auto softmax = [&](const std::string& name, const char* output, Value (Softmax::*result)() const) -> OpDef& {
    return registry.op(name)
        .input("logits: T")
        .output(output)
        .attr("T", kFloatTypes)
        .shape([](const Inference& op) { return op.input(0).with_rank_at_least(1); })
        .lower([result](Lowering& op) { return cast((Softmax(op.input(0)).*result)(), op.input(0).dtype()); });
  };
  softmax("Softmax", "softmax: T", &Softmax::probabilities).gradient([](Backprop& op) {
    return softmax_gradient(op.output(), op.grad());
  });
  softmax("LogSoftmax", "logsoftmax: T", &Softmax::log_probabilities).gradient([](Backprop& op) {
    return op.grad() - sum_over_classes(op.grad()) * apply("Exp", {op.output()});
  });
}

// A cross entropy's second output is the derivative of its first by the logits. Only a second derivative has a gradient
// for that one.
Output logits_gradient(Backprop& op, Output (*logits)(Backprop&)) {
  const Output gradient = as_column(op.grad(0)) * op.output(1);
  return op.raw_grad(1) ? gradient + softmax_gradient(apply("Softmax", {logits(op)}), op.grad(1)) : gradient;
}

Output stretched_logits(Backprop& op) { return apply("BroadcastTo", {op.input(0), shape_of(op.output(1))}); }

Output labels_gradient(Backprop& op) {
  const Output gradient = -as_column(op.grad(0)) * apply("LogSoftmax", {stretched_logits(op)});
  return op.raw_grad(1) ? gradient - op.grad(1) : gradient;
}

std::vector<Value> cross_entropy_outputs(const Lowering& op, const Value& loss, const Value& backprop) {
  const DType dtype = op.input(0).dtype();
  return {reshape(cast(loss, dtype), op.output_dims(0)), cast(backprop, dtype)};
}

void define_cross_entropies(OpRegistry& registry) {
  registry.op("SoftmaxCrossEntropyWithLogits")
      .input("features: T")
      .input("labels: T")
      .output("loss: T")
      .output("backprop: T")
      .attr("T", kFloatTypes)
      .shape([](const Inference& op) {
        const Shape shape = broadcast_inputs(op).with_rank(2);
        return std::vector{Shape{shape[0]}, shape};
      })
      .lower([](Lowering& op) {
        const Softmax softmax(broadcast_to(op.input(0), op.output_dims(1)));
        const Value labels = widen(op.input(1));
        return cross_entropy_outputs(op, sum(labels * -softmax.log_probabilities(), softmax.classes),
                                     softmax.probabilities() - labels);
      })
      .gradient(
          broadcast_partials({[](Backprop& op) { return logits_gradient(op, stretched_logits); }, labels_gradient}));

  registry.op("SparseSoftmaxCrossEntropyWithLogits")
      .input("features: T")
      .input("labels: Tlabels")
      .output("loss: T")
      .output("backprop: T")
      .attr("T", kFloatTypes)
      .attr("Tlabels", kIndexTypes, DType::kInt64)
      .shape([](const Inference& op) {
        const Shape logits = op.input(0).with_rank(2);
        if (logits[1] == 0) throw invalid_argument("There must be at least one class");
        const int64_t batch = merge(logits[0], op.input(1).with_rank(1)[0]);
        return std::vector{Shape{batch}, Shape{batch, logits[1]}};
      })
      .lower([](Lowering& op) {
        const Value& logits = op.input(0);
        const Softmax softmax(logits);
        const Value labels = as_column(checked_indices(op.input(1), logits.dim(1), "labels"));
        const Value is_label = equal(iota(op.builder(), logits.dims(), 1), labels);
        const Value probabilities = softmax.probabilities();
        return cross_entropy_outputs(op, log(softmax.total) - (widen(pick(logits, labels)) - softmax.greatest),
                                     select(is_label, probabilities - 1, probabilities));
      })
      .gradient([](Backprop& op) { return logits_gradient(op, [](Backprop& op) { return op.input(0); }); });
}

// Classes that tie at the boundary are all in. A row with no valid target, or with a score that is not finite, is out.
Value in_top_k(const Value& scores, const Value& targets, const ir::Operand& k) {
  const int64_t classes = scores.dim(1);
  if (classes == 0) return full(scores.builder(), DType::kBool, targets.dims(), 0);
  const Value indices = cast(targets, DType::kInt64);
  const Value is_valid = (indices >= 0) & (indices < classes);
  const Value is_better = scores > pick(scores, as_column(select(is_valid, indices, 0)));
  const DType counter = std::in_range<int32_t>(classes) ? DType::kInt32 : DType::kInt64;
  const auto count = [&](const Value& x) { return cast(sum(cast(x, counter), {1}), DType::kInt64); };
  return is_valid & equal(count(~is_finite(scores)), 0) & (count(is_better) < k);
}

void define_measures(OpRegistry& registry) {
  registry.op("L2Loss")
      .input("t: T")
      .output("output: T")
      .attr("T", kFloatTypes)
      .shape(scalar_shape)
      .lower(formula([](const Value& x) { return sum(reshape(x * x, {x.size()}), {0}) * 0.5; }))
      .gradient([](Backprop& op) { return op.input(0) * op.grad(); });

  const auto top_k = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .input("predictions: float32")
        .input("targets: T")
        .output("precision: bool")
        .attr("T", kIndexTypes, DType::kInt32)
        .shape([](const Inference& op) {
          for (const Shape& k : op.inputs().subspan(2)) k.with_rank(0);
          return Shape{merge(op.input(0).with_rank(2)[0], op.input(1).with_rank(1)[0])};
        })
        .no_gradient();
  };
  top_k("InTopK").attr("k: int").lower(
      [](Lowering& op) { return in_top_k(op.input(0), op.input(1), op.attr<int64_t>("k")); });
  top_k("InTopKV2").input("k: T").lower([](Lowering& op) {
    return in_top_k(op.input(0), op.input(1), cast(op.input(2), DType::kInt64));
  });
}

void define_ops(OpRegistry& registry) {
  define_softmax(registry);
  define_cross_entropies(registry);
  define_measures(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
