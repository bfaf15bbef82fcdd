#include "devices/cpu/contractions.h"

#include <type_traits>

#include "base/error.h"
#include "base/switches.h"
#include "devices/cpu/contractions/algorithms.h"

namespace tensormill::cpu {
namespace {

template <typename Prepare>
std::unique_ptr<const Contraction> with_best_kernels(DType dtype, const Prepare& prepare) {
  const InstructionSet& best = *instruction_sets().front();
  if (dtype == DType::kFloat32) return prepare(best.float32);
  if (dtype == DType::kFloat64) return prepare(best.float64);
  throw internal_error("the CPU's contractions take only float32 and float64");
}

}  // namespace

std::vector<const InstructionSet*> instruction_sets() {
  std::vector<const InstructionSet*> sets;
#if defined(__x86_64__)
  static const bool has_avx512 = __builtin_cpu_supports("avx512f") && !is_switched_on("TENSORMILL_NO_AVX512");
  if (has_avx512) sets.push_back(&kAvx512);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back(&kAvx2);
#endif
  sets.push_back(&kBaseline);
  return sets;
}

template <typename T>
std::unique_ptr<const Contraction> prepare_convolution(const ir::Convolution& convolution,
                                                       const MicroKernels<T>& kernels, Usage usage) {
  usage.reuses_weights &= convolution.pass != ir::Convolution::Pass::kFilterGradient;

  const auto& [height, width] = convolution.windows;

  if (convolution.pass == ir::Convolution::Pass::kInputGradient)
    return prepare_input_gradient(convolution, kernels, usage);
  return prepare_windowed(convolution, dense_strides(height.output, width.output, convolution.out_channels), kernels,
                          usage);
}

template <typename T>
std::unique_ptr<const Contraction> prepare_windowed(const ir::Convolution& convolution,
                                                    const PixelStrides& output_strides, const MicroKernels<T>& kernels,
                                                    const Usage& usage) {
  if (convolution.is_depthwise) return prepare_depthwise(convolution, output_strides, kernels, usage);
  if constexpr (std::is_same_v<T, float>) {
    const WinogradTransforms* transforms = choose_winograd(convolution, kernels, usage);
    if (transforms != nullptr) return prepare_winograd(convolution, output_strides, *transforms, kernels, usage);
  }
  return prepare_direct(convolution, output_strides, kernels, usage);
}

template std::unique_ptr<const Contraction> prepare_windowed(const ir::Convolution&, const PixelStrides&,
                                                             const MicroKernels<float>&, const Usage&);
template std::unique_ptr<const Contraction> prepare_windowed(const ir::Convolution&, const PixelStrides&,
                                                             const MicroKernels<double>&, const Usage&);
template std::unique_ptr<const Contraction> prepare_convolution(const ir::Convolution&, const MicroKernels<float>&,
                                                                Usage);
template std::unique_ptr<const Contraction> prepare_convolution(const ir::Convolution&, const MicroKernels<double>&,
                                                                Usage);

std::unique_ptr<const Contraction> prepare(const ir::Dot& dot, DType dtype, const Usage& usage) {
  const InstructionSet& best = *instruction_sets().front();
  if (usage.has_bfloat16_weights && suits_pairs(dot, best, usage)) return prepare_paired(dot, best, usage);
  return with_best_kernels(dtype, [&](const auto& kernels) { return prepare_dot(dot, kernels, usage); });
}

std::unique_ptr<const Contraction> prepare(const ir::Convolution& convolution, DType dtype, const Usage& usage) {
  return with_best_kernels(dtype,
                           [&](const auto& kernels) { return prepare_convolution(convolution, kernels, usage); });
}

}  // namespace tensormill::cpu
