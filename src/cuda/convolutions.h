// Convolutions on cuDNN. Any thread may prepare one, within a Scope. Like kernels, plans last as long as the process.
#pragma once

#include <deque>
#include <memory>

#include "cuda/context.h"
#include "cuda/cudnn_descriptor.h"
#include "devices/gpu/driver.h"

namespace tensormill::cuda {

class Convolutions {
 public:
  explicit Convolutions(Context& context) : context_(context) {}

  // Throws kUnimplemented if cuDNN has no deterministic plan of that precision.
  std::unique_ptr<const gpu::Product> prepare(const ir::Convolution& convolution, gpu::Precision precision);

 private:
  class PlannedProduct;

  struct Plan {
    ir::Convolution convolution;
    gpu::Precision precision;
    Descriptor descriptor;
    size_t scratch_bytes = 0;
  };

  Plan choose_plan(const ir::Convolution& convolution, gpu::Precision precision);
  void try_out(const Plan& plan);
  void run(const Plan& plan, const void* first, const void* second, void* result, void* scratch, CUstream stream);

  Context& context_;

  // The context's side mutex guards these.
  cudnnHandle_t handle_ = nullptr;
  std::deque<Plan> plans_;
};

}  // namespace tensormill::cuda
