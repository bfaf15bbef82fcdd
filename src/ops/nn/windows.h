// What convolutions and poolings share: the attributes that slide a window over a batch of images or volumes.
//
// Rules and lowerings work on [batch, spatial axes..., channels]. An op whose format has the channels first transposes
// on its way in and out.
#pragma once

#include <string_view>
#include <vector>

#include "ops/family.h"

namespace tensormill::ops {

inline constexpr std::string_view kDataFormat = "data_format: {NHWC, NCHW}";

// Starts the definition of an op with strides and a data format, over 2 or 3 spatial axes.
OpDef& sliding_op(OpRegistry& registry, const std::string& name, int spatial_rank);

bool is_channels_first(const OpContext& op);

// From the op's format, and back to it. A shape must be of the format's rank.
Shape to_channels_last(const OpContext& op, const Shape& images);
Value to_channels_last(const OpContext& op, const Value& images);
Shape from_channels_last(const OpContext& op, const Shape& images);
Value from_channels_last(const OpContext& op, const Value& images);

using Windows = std::vector<ir::Window>;  // One for each spatial axis.

// The spatial part of an attribute such as "strides", which is positive, and 1 for the batch and the channels.
Dims spatial_attr(const OpContext& op, std::string_view name);
Dims spatial_part(const OpContext& op, std::string_view name, const Dims& values);  // Where it is an input.

// The op's padding, and its strides unless they are given, applied to channels-last images. Where an extent or a tap
// count is kUnknown, so may the output's be. Throws for attributes that make no sense, and for a window that does not
// fit.
Windows slide(const OpContext& op, const Shape& images, const Dims& taps, const Dims& dilations = {},
              Dims strides = {});

// [batch, one field of each window..., channels]
Dims dims_of(int64_t batch, const Windows& windows, int64_t ir::Window::* field, int64_t channels);

// How many inputs there are from a window's first tap to its last.
int64_t span_of(const ir::Window& window);

// The padding that the last window reaches.
int64_t padding_after(const ir::Window& window);

// A node of type `other` that shares the attributes of `op`: its first output, or all of them.
Output apply_alike(const OpContext& op, std::string_view other, std::vector<Output> inputs);
std::vector<Output> apply_all_alike(const OpContext& op, std::string_view other, std::vector<Output> inputs);

}  // namespace tensormill::ops
