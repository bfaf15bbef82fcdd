// The table of micro-kernels for the instruction set that the including file is compiled for.
#pragma once

#include "devices/cpu/contractions/matrix_moves.h"
#include "devices/cpu/contractions/micro_kernels.h"
#include "devices/cpu/contractions/register_tiles.h"

namespace tensormill::cpu {
namespace {

template <typename T>
constexpr MicroKernels<T> kMicroKernels = {
    .lanes = kLanes<T>,
    .panel_width = kPanelVectors * kLanes<T>,
    .multiply_panel = multiply_panel<T>,
    .inner_products = inner_products<T>,
    .pack = pack<T>,
    .transpose = transpose<T>,
    .add = add<T>,
};

}  // namespace
}  // namespace tensormill::cpu
