// What convolutions and poolings share: the attributes that slide a window over a batch of images.
//
// Rules and lowerings work on [batch, height, width, channels]. An op in NCHW format transposes on its way in and out.
#pragma once

#include <array>
#include <string_view>

#include "ops/family.h"

namespace tensormill::ops {

inline constexpr std::string_view kDataFormat = "data_format: {NHWC, NCHW}";

bool is_channels_first(const OpContext& op);

// From the op's format, and back to it. A shape must be of rank 4.
Shape to_channels_last(const OpContext& op, const Shape& images);
Value to_channels_last(const OpContext& op, const Value& images);
Shape from_channels_last(const OpContext& op, const Shape& images);
Value from_channels_last(const OpContext& op, const Value& images);

using Pair = std::array<int64_t, 2>;  // Height, then width.
using Windows = std::array<ir::Window, 2>;

// An attribute such as "strides", which has a positive number for each axis, and 1 for the batch and the channels.
Pair spatial_attr(const OpContext& op, std::string_view name);

// The op's strides and padding, applied to channels-last images. Where an extent or a tap count is kUnknown, so may the
// output's be. Throws for attributes that make no sense, and for a window that does not fit.
Windows slide(const OpContext& op, const Shape& images, Pair taps, Pair dilations = {1, 1});

// A node of type `other` that slides the same window as `op`.
Output apply_alike(const OpContext& op, std::string_view other, std::vector<Output> inputs);

}  // namespace tensormill::ops
