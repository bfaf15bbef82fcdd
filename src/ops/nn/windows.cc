#include "ops/nn/windows.h"

#include <algorithm>
#include <utility>

namespace tensormill::ops {
namespace {

bool is_within(const Dims& values, int64_t lowest) {
  return std::ranges::all_of(values, [&](int64_t value) { return value >= lowest && std::in_range<int32_t>(value); });
}

// The padding before and after each spatial axis, where the op spells it out.
std::array<Pair, 2> explicit_padding(const OpContext& op) {
  if (op.node().op().find_attr("explicit_paddings") == nullptr) return {};
  const auto& amounts = op.attr<Dims>("explicit_paddings");
  if (op.attr<std::string>("padding") != "EXPLICIT") {
    if (!amounts.empty()) throw invalid_argument("explicit_paddings must be empty unless padding is EXPLICIT");
    return {};
  }
  const int height = is_channels_first(op) ? 4 : 2;
  const int channels = is_channels_first(op) ? 2 : 6;
  if (amounts.size() != 8 || !is_within(amounts, 0) ||
      amounts[0] + amounts[1] + amounts[channels] + amounts[channels + 1] != 0) {
    throw invalid_argument(
        "explicit_paddings must be 4 pairs, none negative, and zero for the batch and the channels, but is {}",
        to_string(amounts));
  }
  return {Pair{amounts[height], amounts[height + 1]}, Pair{amounts[height + 2], amounts[height + 3]}};
}

// Sets the output and the padding of a window whose other fields are set.
void fit(ir::Window& window, bool is_same, Pair padding) {
  window.output = kUnknown;
  if (window.taps == 0) throw invalid_argument("A window must not be empty");
  if (window.input == kUnknown) return;
  if (is_same) window.output = window.input == 0 ? 0 : (window.input - 1) / window.stride + 1;
  if (window.taps == kUnknown) return;

  const int64_t span = element_count({window.taps - 1, window.dilation}) + 1;
  if (is_same) {
    window.padding = std::max<int64_t>((window.output - 1) * window.stride + span - window.input, 0) / 2;
    return;
  }
  const int64_t slack = window.input - span + padding[0] + padding[1];
  if (slack < 0) {
    throw invalid_argument("Negative dimension size: a window of {} does not fit in an input of {}", span,
                           span + slack);
  }
  window.output = slack / window.stride + 1;
  window.padding = padding[0];
}

}  // namespace

bool is_channels_first(const OpContext& op) { return op.attr<std::string>("data_format") == "NCHW"; }

Shape to_channels_last(const OpContext& op, const Shape& images) {
  Shape shape = images.with_rank(4);
  return is_channels_first(op) ? Shape{shape[0], shape[2], shape[3], shape[1]} : shape;
}

Value to_channels_last(const OpContext& op, const Value& images) {
  return is_channels_first(op) ? transpose(images, {0, 2, 3, 1}) : images;
}

Shape from_channels_last(const OpContext& op, const Shape& images) {
  return is_channels_first(op) ? Shape{images[0], images[3], images[1], images[2]} : images;
}

Value from_channels_last(const OpContext& op, const Value& images) {
  return is_channels_first(op) ? transpose(images, {0, 3, 1, 2}) : images;
}

Pair spatial_attr(const OpContext& op, std::string_view name) {
  const auto& values = op.attr<Dims>(name);
  if (values.size() != 4 || !is_within(values, 1)) {
    throw invalid_argument("{} must be 4 positive numbers, but is {}", name, to_string(values));
  }
  const Shape ordered = to_channels_last(op, values);
  if (ordered[0] != 1 || ordered[3] != 1) {
    throw invalid_argument("{} must be 1 for the batch and the channels, but is {}", name, to_string(values));
  }
  return {ordered[1], ordered[2]};
}

Windows slide(const OpContext& op, const Shape& images, Pair taps, Pair dilations) {
  const Pair strides = spatial_attr(op, "strides");
  const std::array<Pair, 2> padding = explicit_padding(op);
  Windows windows;
  for (int axis : {0, 1}) {
    windows[axis] = {
        .input = images[axis + 1], .taps = taps[axis], .stride = strides[axis], .dilation = dilations[axis]};
    fit(windows[axis], op.attr<std::string>("padding") == "SAME", padding[axis]);
  }
  return windows;
}

Output apply_alike(const OpContext& op, std::string_view other, std::vector<Output> inputs) {
  const OpDef& definition = OpRegistry::global().find(other);
  Attrs attrs = op.node().attrs();
  std::erase_if(attrs, [&](const auto& attr) { return definition.find_attr(attr.first) == nullptr; });
  return apply(other, std::move(inputs), std::move(attrs));
}

}  // namespace tensormill::ops
