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

  const auto tagged = [&](const std::string& name, auto summarize) -> OpDef& {
    return registry.op(name)
        .input("tag: string")
        .output("summary: string")
        .shape([](const Inference& op) {
          return merge(op.input(0).with_rank(0), op.input_count() > 2 ? op.input(2) : Shape());
        })
        .kernel([=](KernelContext& op) { return Tensor::scalar(summarize(*op.input(0).data<std::string>(), op)); })
        .no_gradient();
  };

  tagged("ImageSummary",
         [](const std::string& tag, KernelContext& op) {
           return image_summary(tag, op.input(1), op.attr<int64_t>("max_images"), op.attr<Tensor>("bad_color"));
         })
      .input("tensor: T")
      .attr("max_images: int", int64_t{3})
      .attr("T", kFloatTypes | DTypeSet{DType::kUInt8}, DType::kFloat32)
      .attr("bad_color: tensor", Tensor::of_integers(DType::kUInt8, {255, 0, 0, 255}));

  tagged("AudioSummaryV2",
         [](const std::string& tag, KernelContext& op) {
           return audio_summary(tag, op.input(1), op.attr<int64_t>("max_outputs"), *op.input(2).data<float>());
         })
      .input("tensor: float")
      .input("sample_rate: float")
      .attr("max_outputs: int", int64_t{3});

  tagged("TensorSummaryV2",
         [](const std::string& tag, KernelContext& op) {
           return tensor_summary(tag, op.input(1), *op.input(2).data<std::string>());
         })
      .input("tensor: T")
      .input("serialized_summary_metadata: string")
      .attr("T", kAllTypes);

  summary_op("MergeSummary", merge_summaries).input("inputs: N * string").attr("N: int").shape(scalar_shape);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
