// Whole files, and tensors as bytes.
#include <algorithm>
#include <iterator>

#include "base/file_system.h"
#include "formats/tensor_proto.h"
#include "ops/text/elements.h"

namespace tensormill::ops {
namespace {

Results<Tensor> write_file(KernelContext& op) {
  const std::string& path = only_string(op.input(0));
  make_directories(directory_of(path));
  OutputFile file(path, OutputFile::IfExists::kTruncate);
  file.append(only_string(op.input(1)));
  file.flush();
  return {};
}

Tensor matching_files(KernelContext& op) {
  std::vector<std::string> paths;
  for (const std::string& pattern : strings_of(op.input(0))) {
    std::ranges::move(matching_paths(pattern), std::back_inserter(paths));
  }
  std::ranges::sort(paths);
  const Tensor result(DType::kString, {std::ssize(paths)});
  std::ranges::move(paths, result.data<std::string>());
  return result;
}

void define_ops(OpRegistry& registry) {
  registry.op("ReadFile")
      .input("filename: string")
      .output("contents: string")
      .shape([](const Inference& op) { return op.input(0).with_rank(0); })
      .kernel([](KernelContext& op) { return Tensor::scalar(InputFile(only_string(op.input(0))).read_all()); })
      .stateful()
      .no_gradient();

  registry.op("WriteFile")
      .input("filename: string")
      .input("contents: string")
      .shape([](const Inference& op) {
        with_scalar_options(op).with_rank(0);
        return Results<Shape>();
      })
      .kernel(write_file)
      .stateful();

  registry.op("MatchingFiles")
      .input("pattern: string")
      .output("filenames: string")
      .shape([](const Inference& op) {
        if (op.input(0).rank() > 1) throw invalid_argument("The patterns must be a scalar or a vector");
        return Shape{kUnknown};
      })
      .kernel(matching_files)
      .stateful()
      .no_gradient();

  registry.op("SerializeTensor")
      .input("tensor: T")
      .output("serialized: string")
      .attr("T", kPlainTypes | DTypeSet{DType::kString})
      .shape(scalar_shape)
      .kernel([](KernelContext& op) { return Tensor::scalar(serialize_tensor(op.input(0))); })
      .no_gradient();

  registry.op("ParseTensor")
      .input("serialized: string")
      .output("output: out_type")
      .attr("out_type", kPlainTypes | DTypeSet{DType::kString})
      .shape([](const Inference& op) {
        op.input(0).with_rank(0);
        return Shape();
      })
      .kernel([](KernelContext& op) { return parse_tensor(only_string(op.input(0))); })
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
