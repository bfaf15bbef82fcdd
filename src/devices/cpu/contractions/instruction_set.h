// The table of micro-kernels for the instruction set that the including file is compiled for.
#pragma once

#include "devices/cpu/contractions/bfloat16_tiles.h"
#include "devices/cpu/contractions/channel_tiles.h"
#include "devices/cpu/contractions/matrix_moves.h"
#include "devices/cpu/contractions/micro_kernels.h"
#include "devices/cpu/contractions/nonzero_rows.h"
#include "devices/cpu/contractions/register_tiles.h"
#include "devices/cpu/contractions/sparse_entries.h"
#include "devices/cpu/contractions/winograd_transforms.h"

namespace tensormill::cpu {
namespace {

template <typename T>
constexpr MicroKernels<T> kMicroKernels = {
    .lanes = kLanes<T>,
    .panel_width = kPanelWidth<T>,
    .multiply_panels = multiply_panels<T>,
    .inner_products = inner_products<T>,
    .multiply_channels = multiply_channels<T>,
    .add_entries = add_entries<T>,
    .pack = pack<T>,
    .transpose = transpose<T>,
    .add = add<T>,
    .skipping = kSkippingKernels<T>,
    .winograd = std::span(kWinogradTransforms).first(std::is_same_v<T, float> ? kWinogradTransforms.size() : 0),
};

}  // namespace
}  // namespace tensormill::cpu
