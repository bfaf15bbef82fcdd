// Numbers as the bytes that files hold, which are also their bytes in memory.
#pragma once

#include <bit>
#include <cstring>
#include <string_view>

namespace tensormill {

static_assert(std::endian::native == std::endian::little);

// A view of `number` itself.
template <typename T>
std::string_view bytes_of(const T& number) {
  return {reinterpret_cast<const char*>(&number), sizeof(T)};
}

template <typename T>
T number_at(const char* bytes) {
  T number;
  std::memcpy(&number, bytes, sizeof(T));
  return number;
}

}  // namespace tensormill
