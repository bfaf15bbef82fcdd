// Serialized Summary messages, for event files.
#include "formats/summary.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

void define_ops(OpRegistry& registry) {
  const auto summary_op = [&](const std::string& name, auto summarize) -> OpDef& {
    return registry.op(name).output("summary: string").no_gradient().kernel([=](KernelContext& op) {
      return Tensor::scalar(summarize(op.inputs()));
    });
  };
  using Inputs = std::span<const Tensor>;

  // As in TensorFlow, mismatched shapes are an error only if the summary is run.
  summary_op("ScalarSummary", [](Inputs in) { return scalar_summary(in[0], in[1]); })
      .input("tags: string")
      .input("values: T")
      .attr("T", kRealTypes)
      .shape(scalar_shape);

  summary_op("HistogramSummary", [](Inputs in) { return histogram_summary(*in[0].data<std::string>(), in[1]); })
      .input("tag: string")
      .input("values: T")
      .attr("T", kRealTypes, DType::kFloat32)
      .shape([](const Inference& op) { return op.input(0).with_rank(0); });

  summary_op("MergeSummary", merge_summaries).input("inputs: N * string").attr("N: int").shape(scalar_shape);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
