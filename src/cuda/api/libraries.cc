// Loads each library once, and turns its statuses into errors.
#include <array>

#include "cuda/api/cublas_api.h"
#include "cuda/api/cudnn_api.h"
#include "cuda/api/driver_api.h"
#include "cuda/api/nccl_api.h"

namespace tensormill::cuda {
namespace {

Library open_recent_driver() {
  constexpr int kOldestVersion = 13000;
  const VersionApi api{Library::open_driver()};
  int version = 0;
  if (const CUresult status = api.cuDriverGetVersion.unchecked(&version); status != CUDA_SUCCESS) {
    throw Error(Code::kUnavailable, fmt::format("{} is not a working driver: cuDriverGetVersion failed with error {}",
                                                kDriverLibrary, static_cast<int>(status)));
  }
  if (version < kOldestVersion) {
    throw Error(
        Code::kUnavailable,
        fmt::format("NVIDIA's driver is too old: it supports CUDA {}.{}, and CUDA 13 needs release 580 or later",
                    version / 1000, version % 1000 / 10));
  }
  return api.library;
}

}  // namespace

const DriverApi& driver_api() {
  static const DriverApi api{open_recent_driver()};
  return api;
}

const CublasApi& cublas_api() {
  static const CublasApi api{Library::open(kCublasLtLibrary)};
  return api;
}

// cuDNN finds its own parts beside it. It asks for cuBLASLt by name, which gives it the copy that is already loaded.
const CudnnApi& cudnn_api() {
  cublas_api();
  static const CudnnApi api{Library::open(kCudnnLibrary)};
  return api;
}

const NcclApi& nccl_api() {
  static const NcclApi api{Library::open(kNcclLibrary)};
  return api;
}

Error failure(CUresult status, const char* call) {
  const Code code = status == CUDA_ERROR_OUT_OF_MEMORY ? Code::kResourceExhausted : Code::kInternal;
  const char* name = nullptr;
  const char* text = nullptr;
  driver_api().cuGetErrorName.unchecked(status, &name);
  driver_api().cuGetErrorString.unchecked(status, &text);
  if (name == nullptr || text == nullptr) {
    return {code, fmt::format("{} failed with error {}", call, static_cast<int>(status))};
  }
  return {code, fmt::format("{} failed: {} ({})", call, text, name)};
}

Error failure(cublasStatus_t status, const char* call) {
  Code code = Code::kInternal;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) code = Code::kResourceExhausted;
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) code = Code::kUnimplemented;
  return {code, fmt::format("{} failed: {}", call, cublas_api().cublasLtGetStatusString.unchecked(status))};
}

Error failure(ncclResult_t status, const char* call) {
  return {Code::kInternal, fmt::format("{} failed: {}", call, nccl_api().ncclGetErrorString.unchecked(status))};
}

Error failure(cudnnStatus_t status, const char* call) {
  Code code = Code::kInternal;
  if (status >= CUDNN_STATUS_NOT_SUPPORTED && status < CUDNN_STATUS_INTERNAL_ERROR) code = Code::kUnimplemented;
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    code = Code::kResourceExhausted;
  }
  std::array<char, 1024> detail{};
  cudnn_api().cudnnGetLastErrorString.unchecked(detail.data(), detail.size() - 1);
  return {code, fmt::format("{} failed: {}{}{}", call, cudnn_api().cudnnGetErrorString.unchecked(status),
                            detail[0] == '\0' ? "" : ": ", detail.data())};
}

}  // namespace tensormill::cuda
