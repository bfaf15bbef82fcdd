// Datasets that start from tensors, numbers or a generator.
#include "ops/data/dataset.h"

namespace tensormill::ops::data {
namespace {

Cursor slices_of(Element tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() == 0) throw invalid_argument("All components must be at least 1-dimensional");
    if (tensor.dims()[0] != tensors[0].dims()[0]) {
      throw invalid_argument("All components must have the same size in the 0th dimension, not {} and {}",
                             tensors[0].dims()[0], tensor.dims()[0]);
    }
  }
  return Cursor([tensors = std::move(tensors), row = int64_t{0}](StepWatch& /*watch*/) mutable -> Next {
    if (tensors.empty() || row == tensors[0].dims()[0]) return std::nullopt;
    Element element;
    element.reserve(tensors.size());
    for (const Tensor& tensor : tensors) {
      const Tensor& slice = element.emplace_back(tensor.dtype(), Dims(tensor.dims().begin() + 1, tensor.dims().end()));
      copy_elements(tensor, row * slice.size(), slice, 0, slice.size());
    }
    ++row;
    return element;
  });
}

Tensor tensor_slices(KernelContext& op) {
  const Element tensors = owned(op.inputs());
  slices_of(tensors);  // To report a mistake now.
  return make_dataset([=] { return slices_of(tensors); });
}

Tensor unbatch(KernelContext& op) {
  return make_dataset([input = dataset_in(op.input(0))] {
    return Cursor([batches = input->open(), rows = Cursor()](StepWatch& watch) mutable -> Next {
      while (true) {
        if (Next row = rows.next(watch)) return row;
        Next batch = batches.next(watch);
        if (!batch) return std::nullopt;
        rows = slices_of(*std::move(batch));
      }
    });
  });
}

Tensor range(KernelContext& op) {
  const int64_t start = scalar_input(op, "start");
  const int64_t stop = scalar_input(op, "stop");
  const int64_t step = scalar_input(op, "step");
  if (step == 0) throw invalid_argument("step must be a non-zero integer");
  return make_dataset([=] {
    return Cursor([=, value = start](StepWatch& /*watch*/) mutable -> Next {
      if (step > 0 ? value >= stop : value <= stop) return std::nullopt;
      Element element{Tensor::scalar(value)};
      if (__builtin_add_overflow(value, step, &value)) value = stop;
      return element;
    });
  });
}

// One pass of a generator. `start` gives a state, for `step` until that is out of range, and at last for `finish`.
struct GeneratorPass {
  struct Functions {
    std::shared_ptr<const Callable> start;
    std::shared_ptr<const Callable> step;
    std::shared_ptr<const Callable> finish;
  };

  explicit GeneratorPass(Functions functions) : functions(std::move(functions)) {}
  GeneratorPass(const GeneratorPass&) = delete;
  GeneratorPass& operator=(const GeneratorPass&) = delete;

  ~GeneratorPass() {
    const RunOptions no_timeout;
    const std::atomic<bool> never;
    StepWatch watch(no_timeout, {}, never);
    try {
      if (state) (*functions.finish)(*state, watch);
    } catch (...) {  // NOLINT(bugprone-empty-catch): no step is left to hear of it.
    }
  }

  Next next(StepWatch& watch) {
    if (!state) state = (*functions.start)({}, watch);
    return unless_out_of_range(*functions.step, *state, watch);
  }

  Functions functions;
  Next state;
};

Tensor generator(KernelContext& op) {
  const GeneratorPass::Functions functions{function_of(op, "init_func", "init_func_other_args"),
                                           function_of(op, "next_func", "next_func_other_args"),
                                           function_of(op, "finalize_func", "finalize_func_other_args")};
  return make_dataset([=] {
    return Cursor([pass = std::make_unique<GeneratorPass>(functions)](StepWatch& watch) { return pass->next(watch); });
  });
}

void define_ops(OpRegistry& registry) {
  const auto from_tensors = [&](const std::string& name) -> OpDef& {
    return dataset_op(registry, name)
        .input("components: Toutput_types")
        .attr("Toutput_types: list(type)")
        .attr("output_shapes: list(shape)");
  };
  from_tensors("TensorDataset").kernel([](KernelContext& op) { return dataset_of({owned(op.inputs())}); });
  from_tensors("TensorSliceDataset").kernel(tensor_slices);
  transformation_op(registry, "UnbatchDataset").kernel(unbatch);
  described_op(registry, "RangeDataset").input("start: int64").input("stop: int64").input("step: int64").kernel(range);

  OpDef& definition = described_op(registry, "GeneratorDataset").kernel(generator);
  for (const char* stage : {"init", "next", "finalize"}) {
    definition.input(fmt::format("{0}_func_other_args: T{0}_func_args", stage))
        .attr(fmt::format("{}_func: func", stage))
        .attr(fmt::format("T{}_func_args: list(type)", stage));
  }
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops::data
