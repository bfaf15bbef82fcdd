#include "cuda/convolutions.h"

#include <algorithm>
#include <mutex>
#include <string>
#include <vector>

#include "cuda/convolution_graph.h"

namespace tensormill::cuda {
namespace {

// A gigabyte, and room for the engines that first copy the arrays to another layout.
size_t scratch_limit(const ir::Convolution& convolution, DType dtype) {
  const auto [input, filter, output] = element_counts(convolution);
  return (size_t{1} << 30) + (input + filter + output) * size_of(dtype);
}

bool permits(gpu::Precision precision, cudnnBackendNumericalNote_t note) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: return false;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return precision.dtype != DType::kFloat32 || precision.allows_tf32;
    // These keep transformed operands in the operands' own type.
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD: return !kHalfTypes.contains(precision.dtype);
    default: return true;
  }
}

bool permits(gpu::Precision precision, const Descriptor& configuration) {
  const auto notes = configuration.part(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                         .notes(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE);
  return std::ranges::all_of(notes, [&](cudnnBackendNumericalNote_t note) { return permits(precision, note); });
}

// The likeliest to be quick come first.
std::vector<Descriptor> configurations(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  return Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
      .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode)
      .finalize()
      .parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
}

}  // namespace

class Convolutions::PlannedProduct final : public gpu::Product {
 public:
  PlannedProduct(Convolutions& owner, const Plan& plan) : owner_(owner), plan_(plan) {}

  size_t scratch_bytes() const override { return plan_.scratch_bytes; }

  void launch(const void* first, const void* second, const void* /*bias*/, void* result, void* scratch) const override {
    const Context::Scope scope(owner_.context_);
    const std::lock_guard lock(owner_.context_.side_mutex());
    owner_.run(plan_, first, second, result, scratch, owner_.context_.stream());
  }

 private:
  Convolutions& owner_;
  const Plan& plan_;
};

std::unique_ptr<const gpu::Product> Convolutions::prepare(const ir::Convolution& convolution,
                                                          gpu::Precision precision) {
  const std::lock_guard lock(context_.side_mutex());
  if (handle_ == nullptr) {
    cudnnHandle_t handle = nullptr;
    cudnn_api().cudnnCreate(&handle);
    handle_ = handle;
  }
  const auto known = std::ranges::find_if(plans_, [&](const Plan& plan) {
    return plan.convolution == convolution && plan.precision.dtype == precision.dtype &&
           plan.precision.allows_tf32 == precision.allows_tf32;
  });
  const Plan& plan = known != plans_.end() ? *known : plans_.emplace_back(choose_plan(convolution, precision));
  return std::make_unique<PlannedProduct>(*this, plan);
}

// The heuristics also suggest engines that turn out not to take the problem, and those refuse it with any status. Only
// a lack of memory ends the search, since the choice, and so the result's bits, must not depend on it.
Convolutions::Plan Convolutions::choose_plan(const ir::Convolution& convolution, gpu::Precision precision) {
  std::string refusal = "no engine is deterministic at this precision within the limit on scratch memory";
  const auto note_refusal = [&](const Error& error) {
    if (error.code() == Code::kResourceExhausted) throw error;
    refusal = error.what();
  };
  for (cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    std::vector<Descriptor> candidates;
    try {
      candidates = configurations(convolution_graph(handle_, convolution, precision.dtype), mode);
    } catch (const Error& error) {
      note_refusal(error);
    }
    for (const Descriptor& configuration : candidates) {
      try {
        if (!permits(precision, configuration)) continue;
        Plan plan{convolution, precision, Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)};
        plan.descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
            .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle_)
            .finalize();
        plan.scratch_bytes = plan.descriptor.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
        if (plan.scratch_bytes > scratch_limit(convolution, precision.dtype)) continue;
        try_out(plan);
        return plan;
      } catch (const Error& error) {
        note_refusal(error);
      }
    }
  }
  throw unimplemented("cuDNN has no plan for this convolution: {}", refusal);
}

// A first run, on whatever the memory holds, lets cuDNN load and set up what the plan needs outside any recording, and
// shows that the engine takes the problem. A GPU too full for it goes without.
void Convolutions::try_out(const Plan& plan) {
  constexpr size_t kAlignment = 256;
  const size_t bytes = std::ranges::max(element_counts(plan.convolution)) * size_of(plan.precision.dtype);
  const size_t array_bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  auto* memory = static_cast<std::byte*>(context_.allocate(2 * array_bytes + plan.scratch_bytes));
  if (memory == nullptr) return;
  const auto release = [&] {
    const CUresult status = driver_api().cuStreamSynchronize.unchecked(context_.side_stream());
    context_.free(memory);
    driver_api().cuStreamSynchronize.check(status);
  };
  try {
    run(plan, memory, memory, memory + array_bytes, memory + 2 * array_bytes, context_.side_stream());
  } catch (const Error&) {
    release();
    throw;
  }
  release();
}

void Convolutions::run(const Plan& plan, const void* first, const void* second, void* result, void* scratch,
                       CUstream stream) {
  const Descriptor arguments =
      convolution_arguments(plan.convolution.pass, first, second, result, plan.scratch_bytes == 0 ? nullptr : scratch);
  cudnn_api().cudnnSetStream(handle_, stream);
  cudnn_api().cudnnBackendExecute(handle_, plan.descriptor.handle(), arguments.handle());
}

}  // namespace tensormill::cuda
