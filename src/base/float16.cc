#include "base/float16.h"

#include <bit>
#include <cmath>

namespace tensormill {

Half::Half(float value) : bits(std::bit_cast<uint16_t>(static_cast<_Float16>(value))) {}

Half::operator float() const { return static_cast<float>(std::bit_cast<_Float16>(bits)); }

BFloat16::BFloat16(float value) {
  constexpr uint16_t kQuietNan = 0x7fc0;
  const auto wide = std::bit_cast<uint32_t>(value);
  bits = std::isnan(value) ? kQuietNan : static_cast<uint16_t>((wide + 0x7fff + ((wide >> 16) & 1)) >> 16);
}

BFloat16::operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

}  // namespace tensormill
