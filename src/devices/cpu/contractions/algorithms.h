// The algorithms behind cpu::prepare, for a given instruction set.
#pragma once

#include <memory>
#include <vector>

#include "compiler/contraction.h"
#include "devices/cpu/contractions.h"
#include "devices/cpu/contractions/micro_kernels.h"
#include "devices/cpu/contractions/patches.h"

namespace tensormill::cpu {

// Those that this machine has, the fastest first.
std::vector<const InstructionSet*> instruction_sets();

template <typename T>
std::unique_ptr<const Contraction> prepare_dot(const ir::Dot& dot, const MicroKernels<T>& kernels,
                                               const Usage& usage = {});

// Leaves a run to `full` unless one operand has many zeros. `full` arranges its weights as panels, if at all.
template <typename T>
std::unique_ptr<const Contraction> with_zero_skipping(const ir::Dot& dot, std::unique_ptr<const Contraction> full,
                                                      const MicroKernels<T>& kernels, const Usage& usage = {});

// For a few rows by many weights, all of them bfloat16 numbers.
bool suits_pairs(const ir::Dot& dot, const InstructionSet& set, const Usage& usage = {});
std::unique_ptr<const Contraction> prepare_paired(const ir::Dot& dot, const InstructionSet& set,
                                                  const Usage& usage = {});

// Any pass. It chooses among the algorithms below.
template <typename T>
std::unique_ptr<const Contraction> prepare_convolution(const ir::Convolution& convolution,
                                                       const MicroKernels<T>& kernels, Usage usage = {});

// The input's gradient, as forward passes with the filter reversed.
template <typename T>
std::unique_ptr<const Contraction> prepare_input_gradient(const ir::Convolution& convolution,
                                                          const MicroKernels<T>& kernels, const Usage& usage = {});

// The rest take the forward pass, whose output may have any strides, and the filter's gradient, whose output is dense.

// By whichever of the methods after it is fastest.
template <typename T>
std::unique_ptr<const Contraction> prepare_windowed(const ir::Convolution& convolution,
                                                    const PixelStrides& output_strides, const MicroKernels<T>& kernels,
                                                    const Usage& usage = {});

template <typename T>
std::unique_ptr<const Contraction> prepare_direct(const ir::Convolution& convolution,
                                                  const PixelStrides& output_strides, const MicroKernels<T>& kernels,
                                                  const Usage& usage = {});

template <typename T>
std::unique_ptr<const Contraction> prepare_depthwise(const ir::Convolution& convolution,
                                                     const PixelStrides& output_strides, const MicroKernels<T>& kernels,
                                                     const Usage& usage = {});

// The fastest transforms for this geometry, or null if none applies or saves enough.
const WinogradTransforms* choose_winograd(const ir::Convolution& convolution, const MicroKernels<float>& kernels,
                                          const Usage& usage = {});

std::unique_ptr<const Contraction> prepare_winograd(const ir::Convolution& convolution,
                                                    const PixelStrides& output_strides,
                                                    const WinogradTransforms& transforms,
                                                    const MicroKernels<float>& kernels, const Usage& usage = {});

}  // namespace tensormill::cpu
