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

// All the values of the summaries in some string tensors. Throws if a tag comes twice.
std::string merge_summaries(std::span<const Tensor> summaries);

}  // namespace tensormill
