// Saving tensors to a checkpoint, and reading them back.
#include "formats/checkpoint/reader.h"
#include "formats/checkpoint/writer.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

constexpr int kFirstSavedInput = 3;

const std::string& text(const Tensor& strings, size_t index = 0) { return strings.data<std::string>()[index]; }

// Both ops take a prefix, and then a name and a slice for each tensor.
size_t checked_tensor_count(const Inference& op) {
  const auto count = std::ssize(op.attr<std::vector<DType>>("dtypes"));
  op.input(0).with_rank(0);
  if (!op.input(1).admits({count}) || !op.input(2).admits({count})) {
    throw invalid_argument("There are {} tensors, but the names have shape {} and the slices {}", count,
                           to_string(op.input(1)), to_string(op.input(2)));
  }
  return count;
}

Results<Shape> save_shapes(const Inference& op) {
  checked_tensor_count(op);
  return {};
}

Results<Tensor> save(KernelContext& op) {
  std::vector<SavedTensor> tensors;
  for (const Tensor& value : op.inputs().subspan(kFirstSavedInput)) {
    const size_t i = tensors.size();
    tensors.push_back({text(op.input(1), i), value, TensorSlice::parse(text(op.input(2), i))});
  }
  write_checkpoint(text(op.input(0)), tensors);
  return {};
}

// Only a slice's shape is known before the checkpoint is read.
Results<Shape> restore_shapes(const Inference& op) {
  std::vector<Shape> shapes(checked_tensor_count(op));
  const Tensor slices = op.value(2);
  for (size_t i = 0; slices && i < shapes.size(); ++i) {
    if (const auto slice = TensorSlice::parse(text(slices, i))) shapes[i] = slice->dims();
  }
  return shapes;
}

Results<Tensor> restore(KernelContext& op) {
  const CheckpointReader checkpoint(text(op.input(0)));
  std::vector<Tensor> tensors;
  for (const DType dtype : op.attr<std::vector<DType>>("dtypes")) {
    const std::string& name = text(op.input(1), tensors.size());
    if (checkpoint.dtype(name) != dtype) {
      throw invalid_argument("{} is {} in checkpoint {}, not {}", name, to_string(checkpoint.dtype(name)),
                             text(op.input(0)), to_string(dtype));
    }
    const auto slice = TensorSlice::parse(text(op.input(2), tensors.size()));
    tensors.push_back(slice ? checkpoint.read(name, *slice) : checkpoint.read(name));
  }
  return tensors;
}

void define_ops(OpRegistry& registry) {
  const auto checkpoint_op = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .attr("dtypes: list(type)")
        .input("prefix: string")
        .input("tensor_names: string")
        .known_input("shape_and_slices: string")
        .stateful()
        .no_gradient();
  };
  checkpoint_op("SaveV2").input("tensors: dtypes").shape(save_shapes).kernel(save);
  checkpoint_op("RestoreV2").output("tensors: dtypes").shape(restore_shapes).kernel(restore);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
