// cuBLASLt 13.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/api/driver_api.h"

namespace tensormill::cuda {

using cublasLtHandle_t = struct cublasLtContext*;
using cublasLtMatmulDesc_t = struct cublasLtMatmulDescOpaque_t*;
using cublasLtMatmulPreference_t = struct cublasLtMatmulPreferenceOpaque_t*;
using cublasLtMatrixLayout_t = struct cublasLtMatrixLayoutOpaque_t*;

enum cublasStatus_t : int {
  CUBLAS_STATUS_SUCCESS = 0,
  CUBLAS_STATUS_ALLOC_FAILED = 3,
  CUBLAS_STATUS_NOT_SUPPORTED = 15,
};

enum cudaDataType : int { CUDA_R_32F = 0, CUDA_R_64F = 1, CUDA_R_16F = 2, CUDA_R_16BF = 14 };
enum cublasComputeType_t : int { CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_64F = 70, CUBLAS_COMPUTE_32F_FAST_TF32 = 77 };
enum cublasOperation_t : int { CUBLAS_OP_N = 0, CUBLAS_OP_T = 1 };
enum cublasLtReductionScheme_t : int { CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2, CUBLASLT_REDUCTION_SCHEME_MASK = 7 };
enum cublasLtEpilogue_t : int { CUBLASLT_EPILOGUE_BIAS = 4 };

enum cublasLtMatmulDescAttributes_t : int {
  CUBLASLT_MATMUL_DESC_TRANSA = 3,
  CUBLASLT_MATMUL_DESC_TRANSB = 4,
  CUBLASLT_MATMUL_DESC_EPILOGUE = 7,
  CUBLASLT_MATMUL_DESC_BIAS_POINTER = 8,
};

enum cublasLtMatrixLayoutAttribute_t : int {
  CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5,
  CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6,
};

enum cublasLtMatmulPreferenceAttributes_t : int {
  CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,
  CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
};

struct cublasLtMatmulAlgo_t {
  uint64_t data[8];
};

struct cublasLtMatmulHeuristicResult_t {
  cublasLtMatmulAlgo_t algo;
  size_t workspaceSize;
  cublasStatus_t state;
  float wavesCount;
  int reserved[4];
};

struct CublasApi {
  Library library;

  Function<cublasStatus_t(cublasLtHandle_t*)> cublasLtCreate{library, "cublasLtCreate"};
  Function<const char*(cublasStatus_t)> cublasLtGetStatusString{library, "cublasLtGetStatusString"};

  Function<cublasStatus_t(cublasLtMatmulDesc_t*, cublasComputeType_t, cudaDataType)> cublasLtMatmulDescCreate{
      library, "cublasLtMatmulDescCreate"};
  Function<cublasStatus_t(cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t, const void*, size_t)>
      cublasLtMatmulDescSetAttribute{library, "cublasLtMatmulDescSetAttribute"};
  Function<cublasStatus_t(cublasLtMatmulDesc_t)> cublasLtMatmulDescDestroy{library, "cublasLtMatmulDescDestroy"};

  Function<cublasStatus_t(cublasLtMatrixLayout_t*, cudaDataType, uint64_t, uint64_t, int64_t)>
      cublasLtMatrixLayoutCreate{library, "cublasLtMatrixLayoutCreate"};
  Function<cublasStatus_t(cublasLtMatrixLayout_t, cublasLtMatrixLayoutAttribute_t, const void*, size_t)>
      cublasLtMatrixLayoutSetAttribute{library, "cublasLtMatrixLayoutSetAttribute"};
  Function<cublasStatus_t(cublasLtMatrixLayout_t)> cublasLtMatrixLayoutDestroy{library, "cublasLtMatrixLayoutDestroy"};

  Function<cublasStatus_t(cublasLtMatmulPreference_t*)> cublasLtMatmulPreferenceCreate{
      library, "cublasLtMatmulPreferenceCreate"};
  Function<cublasStatus_t(cublasLtMatmulPreference_t, cublasLtMatmulPreferenceAttributes_t, const void*, size_t)>
      cublasLtMatmulPreferenceSetAttribute{library, "cublasLtMatmulPreferenceSetAttribute"};
  Function<cublasStatus_t(cublasLtMatmulPreference_t)> cublasLtMatmulPreferenceDestroy{
      library, "cublasLtMatmulPreferenceDestroy"};

  Function<cublasStatus_t(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                          cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,
                          cublasLtMatmulHeuristicResult_t*, int*)>
      cublasLtMatmulAlgoGetHeuristic{library, "cublasLtMatmulAlgoGetHeuristic"};
  Function<cublasStatus_t(cublasLtHandle_t, cublasLtMatmulDesc_t, const void*, const void*, cublasLtMatrixLayout_t,
                          const void*, cublasLtMatrixLayout_t, const void*, const void*, cublasLtMatrixLayout_t, void*,
                          cublasLtMatrixLayout_t, const cublasLtMatmulAlgo_t*, void*, size_t, CUstream)>
      cublasLtMatmul{library, "cublasLtMatmul"};
};

// The first call loads the library.
const CublasApi& cublas_api();

Error failure(cublasStatus_t status, const char* call);

}  // namespace tensormill::cuda
