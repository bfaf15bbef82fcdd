#include "ops/nn/windows.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace tensormill::ops {
namespace {

using Pair = std::array<int64_t, 2>;

// An op without a data_format has its channels last.
std::string_view format_of(const OpContext& op) {
  if (op.node().op().find_attr("data_format") != nullptr) return op.attr<std::string>("data_format");
  return op.node().type() == "ExtractVolumePatches" ? "NDHWC" : "NHWC";
}

int rank_of(const OpContext& op) { return static_cast<int>(format_of(op).size()); }

Dims with_channels_last(Dims dims) {
  std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  return dims;
}

Dims with_channels_first(Dims dims) {
  std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
  return dims;
}

Dims axes_of(const Value& x) {
  Dims axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

bool is_within(const Dims& values, int64_t lowest) {
  return std::ranges::all_of(values, [&](int64_t value) { return value >= lowest && std::in_range<int32_t>(value); });
}

// The padding before and after each spatial axis, where the op spells it out.
std::array<Pair, 3> explicit_padding(const OpContext& op) {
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

  const int64_t span = span_of(window);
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

OpDef& sliding_op(OpRegistry& registry, const std::string& name, int spatial_rank) {
  OpDef& op = registry.op(name).output("output: T").attr("strides: list(int)");
  return spatial_rank == 2 ? op.attr(kDataFormat, "NHWC") : op.attr("data_format: {NDHWC, NCDHW}", "NDHWC");
}

bool is_channels_first(const OpContext& op) { return format_of(op).starts_with("NC"); }

Shape to_channels_last(const OpContext& op, const Shape& images) {
  Shape shape = images.with_rank(rank_of(op));
  return is_channels_first(op) ? with_channels_last(shape.dims()) : shape;
}

Value to_channels_last(const OpContext& op, const Value& images) {
  return is_channels_first(op) ? transpose(images, with_channels_last(axes_of(images))) : images;
}

Shape from_channels_last(const OpContext& op, const Shape& images) {
  return is_channels_first(op) ? with_channels_first(images.dims()) : images;
}

Value from_channels_last(const OpContext& op, const Value& images) {
  return is_channels_first(op) ? transpose(images, with_channels_first(axes_of(images))) : images;
}

Dims spatial_attr(const OpContext& op, std::string_view name) { return spatial_part(op, name, op.attr<Dims>(name)); }

Dims spatial_part(const OpContext& op, std::string_view name, const Dims& values) {
  if (std::ssize(values) != rank_of(op) || !is_within(values, 1)) {
    throw invalid_argument("{} must be {} positive numbers, but is {}", name, rank_of(op), to_string(values));
  }
  const Dims ordered = to_channels_last(op, values).dims();
  if (ordered.front() != 1 || ordered.back() != 1) {
    throw invalid_argument("{} must be 1 for the batch and the channels, but is {}", name, to_string(values));
  }
  return {ordered.begin() + 1, ordered.end() - 1};
}

Windows slide(const OpContext& op, const Shape& images, const Dims& taps, const Dims& dilations, Dims strides) {
  if (strides.empty()) strides = spatial_attr(op, "strides");
  const std::array<Pair, 3> padding = explicit_padding(op);
  Windows windows(strides.size());
  for (int axis = 0; axis < std::ssize(windows); ++axis) {
    windows[axis] = {.input = images[axis + 1],
                     .taps = taps[axis],
                     .stride = strides[axis],
                     .dilation = dilations.empty() ? 1 : dilations[axis]};
    fit(windows[axis], op.attr<std::string>("padding") == "SAME", padding[axis]);
  }
  return windows;
}

Dims dims_of(int64_t batch, const Windows& windows, int64_t ir::Window::* field, int64_t channels) {
  Dims dims{batch};
  for (const ir::Window& window : windows) dims.push_back(window.*field);
  dims.push_back(channels);
  return dims;
}

int64_t span_of(const ir::Window& window) { return element_count({window.taps - 1, window.dilation}) + 1; }

int64_t padding_after(const ir::Window& window) {
  const int64_t reach = std::max<int64_t>(window.output - 1, 0) * window.stride + span_of(window);
  return std::max<int64_t>(reach - window.padding - window.input, 0);
}

Output apply_alike(const OpContext& op, std::string_view other, std::vector<Output> inputs) {
  return apply_all_alike(op, other, std::move(inputs)).front();
}

std::vector<Output> apply_all_alike(const OpContext& op, std::string_view other, std::vector<Output> inputs) {
  const OpDef& definition = OpRegistry::global().find(other);
  Attrs attrs = op.node().attrs();
  std::erase_if(attrs, [&](const auto& attr) { return definition.find_attr(attr.first) == nullptr; });
  return apply_all(other, std::move(inputs), std::move(attrs));
}

}  // namespace tensormill::ops
