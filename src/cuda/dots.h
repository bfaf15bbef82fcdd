// Matrix products on cuBLASLt. Any thread may prepare one, within a Scope.
#pragma once

#include <memory>
#include <mutex>

#include "cuda/api/cublas_api.h"
#include "cuda/context.h"
#include "devices/gpu/driver.h"

namespace tensormill::cuda {

class Dots {
 public:
  explicit Dots(const Context& context) : context_(context) {}

  // Throws kUnimplemented if cuBLASLt has no algorithm for it.
  std::unique_ptr<const gpu::Product> prepare(const ir::Dot& dot, bool has_bias, gpu::Precision precision);

 private:
  const Context& context_;
  std::mutex mutex_;
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace tensormill::cuda
