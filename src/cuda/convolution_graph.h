// Describes one pass of a convolution to cuDNN.
#pragma once

#include <array>
#include <cstdint>

#include "base/dtype.h"
#include "compiler/contraction.h"
#include "cuda/cudnn_descriptor.h"

namespace tensormill::cuda {

// A finalized graph of one operation.
Descriptor convolution_graph(cudnnHandle_t handle, const ir::Convolution& convolution, DType dtype);

// The addresses for one run of a plan for that graph.
Descriptor convolution_arguments(ir::Convolution::Pass pass, const void* first, const void* second, void* result,
                                 void* scratch);

// The elements in the input, the filter and the output.
std::array<int64_t, 3> element_counts(const ir::Convolution& convolution);

}  // namespace tensormill::cuda
