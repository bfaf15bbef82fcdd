// The algorithms behind cpu::prepare, for a given instruction set.
#pragma once

#include <memory>
#include <vector>

#include "compiler/contraction.h"
#include "devices/cpu/contractions.h"
#include "devices/cpu/contractions/micro_kernels.h"

namespace tensormill::cpu {

// Those that this machine has, the fastest first.
std::vector<const InstructionSet*> instruction_sets();

template <typename T>
std::unique_ptr<const Contraction> prepare_dot(const ir::Dot& dot, const MicroKernels<T>& kernels);

// Sums over the taps, for any geometry.
template <typename T>
std::unique_ptr<const Contraction> prepare_direct(const ir::Convolution& convolution, const MicroKernels<T>& kernels);

// Chooses an algorithm.
template <typename T>
std::unique_ptr<const Contraction> prepare_convolution(const ir::Convolution& convolution,
                                                       const MicroKernels<T>& kernels);

}  // namespace tensormill::cpu
