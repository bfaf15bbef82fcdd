// The geometry of the products that a device's libraries compute. Every array is dense and row-major.
#pragma once

#include <array>
#include <cstdint>

namespace tensormill::ir {

// c[batch, m, n] = a[batch, m, k] b[batch, k, n], where a transposed operand is stored with its last two axes swapped.
struct Dot {
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;

  bool operator==(const Dot&) const = default;
};

// One spatial axis of a sliding window. Tap t of output o is input o * stride + t * dilation - padding.
struct Window {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;  // Before the input. Taps outside the input, on either side, read padding.

  bool operator==(const Window&) const = default;
};

// Relates an input [batch, height, width, in_channels], a filter [taps, taps, in_channels, out_channels] and an output
// [batch, height, width, out_channels]. Each pass computes one of them, or its gradient, from the other two.
struct Convolution {
  enum class Pass : uint8_t {
    kForward,         // (input, filter) -> output
    kInputGradient,   // (output, filter) -> input
    kFilterGradient,  // (input, output) -> filter
  };

  Pass pass = Pass::kForward;
  int64_t batch = 0;
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  std::array<Window, 2> windows;  // Height, then width.

  // If so, each output channel comes from the same input channel alone, and the filter is [taps, taps, channels].
  bool is_depthwise = false;

  int64_t weights_in_tap() const { return is_depthwise ? in_channels : in_channels * out_channels; }

  bool operator==(const Convolution&) const = default;
};

}  // namespace tensormill::ir
