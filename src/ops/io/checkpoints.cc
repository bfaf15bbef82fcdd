// Saving tensors to a checkpoint, and reading them back. The ops without "V2" are those of old graphs.
#include "formats/checkpoint/reader.h"
#include "formats/checkpoint/writer.h"
#include "ops/text/elements.h"

namespace tensormill::ops {
namespace {

// How often reading starts again when a remote checkpoint is replaced meanwhile.
constexpr int kMostRestarts = 3;

std::string_view slice_at(std::span<const std::string> slices, size_t i) {
  return slices.empty() ? "" : std::string_view(slices[i]);
}

// The inputs are a prefix, and then `list_count` lists with an element for each tensor: names, and perhaps slices.
void check_lists(const Inference& op, int list_count, int64_t tensor_count) {
  op.input(0).with_rank(0);
  for (int i = 1; i <= list_count; ++i) {
    if (op.input(i).admits({tensor_count})) continue;
    throw invalid_argument("There are {} tensors, but the {} have shape {}", tensor_count, i == 1 ? "names" : "slices",
                           to_string(op.input(i)));
  }
}

void save(KernelContext& op, int list_count) {
  const std::span<const std::string> slices = list_count > 1 ? strings_of(op.input(2)) : std::span<const std::string>();
  std::vector<SavedTensor> tensors;
  for (const Tensor& value : op.inputs().subspan(1 + list_count)) {
    const size_t i = tensors.size();
    tensors.push_back({strings_of(op.input(1))[i], value, TensorSlice::parse(slice_at(slices, i))});
  }
  write_checkpoint(only_string(op.input(0)), tensors);
}

// Only a slice's shape is known before the checkpoint is read.
Results<Shape> restored_shapes(const Tensor& slices, size_t count) {
  std::vector<Shape> shapes(count);
  for (size_t i = 0; slices && i < count; ++i) {
    if (const auto slice = TensorSlice::parse(strings_of(slices)[i])) shapes[i] = slice->dims();
  }
  return shapes;
}

std::vector<Tensor> read_tensors(KernelContext& op, std::span<const DType> dtypes) {
  const std::string& prefix = only_string(op.input(0));
  const std::span<const std::string> slices =
      op.inputs().size() > 2 ? strings_of(op.input(2)) : std::span<const std::string>();
  const CheckpointReader checkpoint(prefix);
  std::vector<Tensor> tensors;
  for (const DType dtype : dtypes) {
    const std::string& name = strings_of(op.input(1))[tensors.size()];
    if (checkpoint.dtype(name) != dtype) {
      throw invalid_argument("{} is {} in checkpoint {}, not {}", name, to_string(checkpoint.dtype(name)), prefix,
                             to_string(dtype));
    }
    const auto slice = TensorSlice::parse(slice_at(slices, tensors.size()));
    tensors.push_back(slice ? checkpoint.read(name, *slice) : checkpoint.read(name));
  }
  return tensors;
}

Results<Tensor> restore(KernelContext& op, const std::vector<DType>& dtypes) {
  for (int restarts = 0;; ++restarts) {
    try {
      return read_tensors(op, dtypes);
    } catch (const Error& error) {
      if (error.code() != Code::kAborted || restarts == kMostRestarts) throw;
    }
  }
}

Results<Tensor> merge(KernelContext& op) {
  const std::string& prefix = only_string(op.input(1));
  std::vector<std::string> sources;
  for (const std::string& source : strings_of(op.input(0))) {
    if (!op.attr<bool>("allow_missing_files") || exists(index_path(source))) sources.push_back(source);
  }
  if (sources.empty()) throw invalid_argument("There is no checkpoint to merge into {}", prefix);
  merge_checkpoints(sources, prefix);
  if (op.attr<bool>("delete_old_dirs")) {
    for (const std::string& source : sources) store_of(source).remove_if_empty(directory_of(source));
  }
  return {};
}

void define_saving_ops(OpRegistry& registry) {
  registry.op("SaveV2")
      .input("prefix: string")
      .input("tensor_names: string")
      .input("shape_and_slices: string")
      .input("tensors: dtypes")
      .attr("dtypes: list(type)")
      .shape([](const Inference& op) {
        check_lists(op, 2, std::ssize(op.attr<std::vector<DType>>("dtypes")));
        return Results<Shape>();
      })
      .kernel([](KernelContext& op) {
        save(op, 2);
        return Results<Tensor>();
      })
      .stateful()
      .no_gradient();

  // These write V2 as well. But nothing would merge the shards of a sharded V1 saver, so no reader could find them.
  const auto old_save_op = [&](const std::string& name, int list_count) {
    OpDef& def = registry.op(name).input("filename: string").input("tensor_names: string");
    if (list_count > 1) def.input("shapes_and_slices: string");
    def.input("data: T")
        .attr("T: list(type)")
        .shape([list_count](const Inference& op) {
          check_lists(op, list_count, std::ssize(op.attr<std::vector<DType>>("T")));
          return Results<Shape>();
        })
        .kernel([list_count](KernelContext& op) {
          if (op.node().inputs()[0].node->op().name() == "ShardedFilename") {
            throw unimplemented("Shards are not written in the V1 format. Save with a new tf.train.Saver()");
          }
          save(op, list_count);
          return Results<Tensor>();
        })
        .stateful()
        .no_gradient();
  };
  old_save_op("Save", 1);
  old_save_op("SaveSlices", 2);

  registry.op("MergeV2Checkpoints")
      .input("checkpoint_prefixes: string")
      .input("destination_prefix: string")
      .attr("delete_old_dirs: bool", true)
      .attr("allow_missing_files: bool", false)
      .shape([](const Inference& op) {
        with_scalar_options(op).with_rank(1);
        return Results<Shape>();
      })
      .kernel(merge)
      .stateful()
      .no_gradient();
}

void define_restoring_ops(OpRegistry& registry) {
  registry.op("RestoreV2")
      .input("prefix: string")
      .input("tensor_names: string")
      .known_input("shape_and_slices: string")
      .output("tensors: dtypes")
      .attr("dtypes: list(type)")
      .shape([](const Inference& op) {
        const auto count = std::ssize(op.attr<std::vector<DType>>("dtypes"));
        check_lists(op, 2, count);
        return restored_shapes(op.value(2), count);
      })
      .kernel([](KernelContext& op) { return restore(op, op.attr<std::vector<DType>>("dtypes")); })
      .stateful()
      .no_gradient();

  const auto old_restore_op = [&](const std::string& name, bool is_sliced) {
    OpDef& def = registry.op(name).input("file_pattern: string").input("tensor_name: string");
    if (is_sliced) def.known_input("shape_and_slice: string");
    def.output("tensor: dt")
        .attr("dt", kAllTypes)
        .attr("preferred_shard: int", -1)
        .shape([is_sliced](const Inference& op) {
          with_scalar_options(op).with_rank(0);
          return restored_shapes(is_sliced ? op.value(2) : Tensor(), 1);
        })
        .kernel([](KernelContext& op) { return restore(op, {op.attr<DType>("dt")}); })
        .stateful()
        .no_gradient();
  };
  old_restore_op("Restore", false);
  old_restore_op("RestoreSlice", true);
}

void define_naming_ops(OpRegistry& registry) {
  const auto all_scalars = [](const Inference& op) { return with_scalar_options(op).with_rank(0); };
  registry.op("ShardedFilename")
      .input("basename: string")
      .input("shard: int32")
      .input("num_shards: int32")
      .output("filename: string")
      .shape(all_scalars)
      .kernel([](KernelContext& op) {
        return Tensor::scalar(
            v1_shard_path(only_string(op.input(0)), *op.input(1).data<int32_t>(), *op.input(2).data<int32_t>()));
      })
      .no_gradient();

  registry.op("ShardedFilespec")
      .input("basename: string")
      .input("num_shards: int32")
      .output("filename: string")
      .shape(all_scalars)
      .kernel([](KernelContext& op) {
        return Tensor::scalar(v1_shards_name(only_string(op.input(0)), *op.input(1).data<int32_t>()));
      })
      .no_gradient();
}

void define_ops(OpRegistry& registry) {
  define_saving_ops(registry);
  define_restoring_ops(registry);
  define_naming_ops(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
