// The two 16-bit floating-point formats, for storage. Arithmetic on them goes through float.
#pragma once

#include <cstdint>

namespace tensormill {

struct Half {
  uint16_t bits = 0;

  Half() = default;
  explicit Half(float value);  // Rounds to nearest, ties to even.
  explicit operator float() const;
};

struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value);  // Rounds to nearest, ties to even.
  explicit operator float() const;
};

}  // namespace tensormill
