#include "cuda/dots.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

namespace tensormill::cuda {
namespace {

constexpr uint64_t kMaxWorkspaceBytes = uint64_t{32} << 20;
constexpr uintptr_t kAlignment = 256;

// Many kernels give the batch an axis of their grid, which ends at 65,535. A multiple of 256 keeps each part aligned.
constexpr int64_t kMaxBatch = 65280;

cudaDataType data_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return CUDA_R_16F;
    case DType::kBFloat16: return CUDA_R_16BF;
    case DType::kFloat32: return CUDA_R_32F;
    case DType::kFloat64: return CUDA_R_64F;
    default: throw unimplemented("cuBLASLt has no product of {}", to_string(dtype));
  }
}

cublasComputeType_t compute_type(gpu::Precision precision) {
  if (precision.dtype == DType::kFloat64) return CUBLAS_COMPUTE_64F;
  return precision.dtype == DType::kFloat32 && precision.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                     : CUBLAS_COMPUTE_32F;
}

// A row-major [batch, rows, columns], as the column-major matrices that are its transposes.
std::shared_ptr<cublasLtMatrixLayoutOpaque_t> make_layout(DType dtype, int64_t batch, int64_t rows, int64_t columns) {
  const CublasApi& api = cublas_api();
  cublasLtMatrixLayout_t layout = nullptr;
  api.cublasLtMatrixLayoutCreate(&layout, data_type(dtype), columns, rows, columns);
  auto owner = own(layout, api.cublasLtMatrixLayoutDestroy);
  if (batch > 1) {
    const auto count = static_cast<int32_t>(batch);
    const int64_t stride = rows * columns;
    api.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count);
    api.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride);
  }
  return owner;
}

// One call of the library. That is column-major, so it is asked for c' = b' a', with the operands exchanged. Its bias
// has an element for each row of c', which is a column of c.
class Matmul {
 public:
  Matmul(cublasLtHandle_t handle, const ir::Dot& dot, int64_t batch, bool has_bias, gpu::Precision precision)
      : handle_(handle),
        dtype_(precision.dtype),
        has_bias_(has_bias),
        a_(dot.transpose_a ? make_layout(dtype_, batch, dot.k, dot.m) : make_layout(dtype_, batch, dot.m, dot.k)),
        b_(dot.transpose_b ? make_layout(dtype_, batch, dot.n, dot.k) : make_layout(dtype_, batch, dot.k, dot.n)),
        c_(make_layout(dtype_, batch, dot.m, dot.n)) {
    const CublasApi& api = cublas_api();
    cublasLtMatmulDesc_t operation = nullptr;
    api.cublasLtMatmulDescCreate(&operation, compute_type(precision),
                                 dtype_ == DType::kFloat64 ? CUDA_R_64F : CUDA_R_32F);
    operation_ = own(operation, api.cublasLtMatmulDescDestroy);
    const cublasOperation_t left = dot.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasOperation_t right = dot.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    api.cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &left, sizeof left);
    api.cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSB, &right, sizeof right);
    if (has_bias) {
      const uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
      api.cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
      point_at_bias(reinterpret_cast<const void*>(kAlignment));  // The heuristic looks only at its alignment.
    }
    choice_ = choose_algorithm();
  }

  size_t workspace_bytes() const { return choice_.workspaceSize; }

  void launch(const void* a, const void* b, const void* bias, void* c, void* workspace, CUstream stream) const {
    static constexpr std::array<float, 2> kFloats{0, 1};
    static constexpr std::array<double, 2> kDoubles{0, 1};
    const auto scale = [&](int value) -> const void* {
      if (dtype_ == DType::kFloat64) return &kDoubles[value];
      return &kFloats[value];
    };
    if (has_bias_) point_at_bias(bias);
    cublas_api().cublasLtMatmul(handle_, operation_.get(), scale(1), b, b_.get(), a, a_.get(), scale(0), c, c_.get(), c,
                                c_.get(), &choice_.algo, workspace_bytes() == 0 ? nullptr : workspace,
                                workspace_bytes(), stream);
  }

 private:
  // Launches come one at a time, and each has read the descriptor when it returns.
  void point_at_bias(const void* bias) const {
    cublas_api().cublasLtMatmulDescSetAttribute(operation_.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                                static_cast<const void*>(&bias), sizeof bias);
  }

  // Every way of splitting a sum adds its parts in a fixed order, but all except one round them to the result's type.
  cublasLtMatmulHeuristicResult_t choose_algorithm() const {
    const CublasApi& api = cublas_api();
    cublasLtMatmulPreference_t preference = nullptr;
    api.cublasLtMatmulPreferenceCreate(&preference);
    const auto owner = own(preference, api.cublasLtMatmulPreferenceDestroy);
    const uint32_t schemes =
        kHalfTypes.contains(dtype_) ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : CUBLASLT_REDUCTION_SCHEME_MASK;
    api.cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes,
                                             sizeof schemes);
    api.cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kMaxWorkspaceBytes,
                                             sizeof kMaxWorkspaceBytes);
    cublasLtMatmulHeuristicResult_t best{};
    int count = 0;
    api.cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), b_.get(), a_.get(), c_.get(), c_.get(), preference, 1,
                                       &best, &count);
    if (count == 0 || best.state != CUBLAS_STATUS_SUCCESS) {
      throw unimplemented("cublasLtMatmulAlgoGetHeuristic found no algorithm");
    }
    return best;
  }

  cublasLtHandle_t handle_;
  DType dtype_;
  bool has_bias_;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> a_, b_, c_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

class DotProduct final : public gpu::Product {
 public:
  DotProduct(const Context& context, cublasLtHandle_t handle, const ir::Dot& dot, bool has_bias,
             gpu::Precision precision)
      : context_(context), dot_(dot), element_bytes_(size_of(precision.dtype)) {
    if (dot.batch >= kMaxBatch) full_.emplace(handle, dot, kMaxBatch, has_bias, precision);
    if (dot.batch % kMaxBatch != 0) rest_.emplace(handle, dot, dot.batch % kMaxBatch, has_bias, precision);
  }

  size_t scratch_bytes() const override {
    return std::max(full_ ? full_->workspace_bytes() : 0, rest_ ? rest_->workspace_bytes() : 0);
  }

  void launch(const void* first, const void* second, const void* bias, void* result, void* scratch) const override {
    const Context::Scope scope(context_);
    for (int64_t start = 0; start < dot_.batch; start += kMaxBatch) {
      const Matmul& part = dot_.batch - start >= kMaxBatch ? *full_ : *rest_;
      const size_t skipped = start * element_bytes_;
      part.launch(static_cast<const std::byte*>(first) + skipped * dot_.m * dot_.k,
                  static_cast<const std::byte*>(second) + skipped * dot_.k * dot_.n, bias,
                  static_cast<std::byte*>(result) + skipped * dot_.m * dot_.n, scratch, context_.stream());
    }
  }

 private:
  const Context& context_;
  ir::Dot dot_;
  size_t element_bytes_;
  std::optional<Matmul> full_, rest_;
};

}  // namespace

std::unique_ptr<const gpu::Product> Dots::prepare(const ir::Dot& dot, bool has_bias, gpu::Precision precision) {
  if (std::max({dot.m, dot.n, dot.k}) > std::numeric_limits<int32_t>::max()) {
    throw unimplemented("cuBLASLt has no product of [{}, {}] by [{}, {}]", dot.m, dot.k, dot.k, dot.n);
  }
  const std::lock_guard lock(mutex_);
  if (handle_ == nullptr) {
    cublasLtHandle_t handle = nullptr;
    cublas_api().cublasLtCreate(&handle);
    handle_ = handle;
    stop_releasing_at_exit();
  }
  return std::make_unique<DotProduct>(context_, handle_, dot, has_bias, precision);
}

}  // namespace tensormill::cuda
