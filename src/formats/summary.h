// Builds serialized Summary messages. Any thread may call these.
#pragma once

#include <span>
#include <string>

#include "base/tensor.h"

namespace tensormill {

// One value for each tag. The two tensors have one shape.
std::string scalar_summary(const Tensor& tags, const Tensor& values);

// Throws if a value is not finite.
std::string histogram_summary(const std::string& tag, const Tensor& values);

// The first few of a batch [images, height, width, channels], as PNG. Each float image is scaled to fill the range, and
// its pixels that are not finite get `bad_color`.
std::string image_summary(const std::string& tag, const Tensor& images, int64_t most, const Tensor& bad_color);

// The first few of a batch [clips, frames] or [clips, frames, channels], as WAV.
std::string audio_summary(const std::string& tag, const Tensor& clips, int64_t most, float sample_rate);

// `metadata` is a serialized SummaryMetadata.
std::string tensor_summary(const std::string& tag, const Tensor& tensor, const std::string& metadata);

// All the values of the summaries in some string tensors. Throws if a tag comes twice.
std::string merge_summaries(std::span<const Tensor> summaries);

}  // namespace tensormill
