// TF_TString. Programs also read and write it with inline code of their own, so its bytes are part of the interface.
// The low two bits of the first byte give its type, and the size lies above them:
//
//     small    a size of 8 bits, then up to 22 bytes and a terminator
//     large    a size of 64 bits, a capacity, and a pointer from malloc
//     offset   a size of 32 bits, and 32 bits of distance from the element
//     view     a size of 64 bits, and a pointer
//
// These functions are inline because a call costs as much as the copy of a short string.
#pragma once

#include <bit>
#include <cstdlib>
#include <cstring>

#include "tensormill/c_api.h"

namespace tensormill::c_api::tstring {

static_assert(std::endian::native == std::endian::little && sizeof(TF_TString) == 24);

inline constexpr int kTypeBits = 2;
inline constexpr size_t kSmallCapacity = sizeof(TF_TString) - 2;

inline size_t header(size_t size, TF_TString_Type type) { return size << kTypeBits | type; }

inline TF_TString_Type type(const TF_TString& string) {
  return static_cast<TF_TString_Type>(string.words[0] & ((1U << kTypeBits) - 1));
}

inline size_t size(const TF_TString& string) {
  switch (type(string)) {
    case TF_TSTR_SMALL: return static_cast<uint8_t>(string.words[0]) >> kTypeBits;
    case TF_TSTR_OFFSET: return static_cast<uint32_t>(string.words[0]) >> kTypeBits;
    default: return string.words[0] >> kTypeBits;
  }
}

inline const char* data(const TF_TString& string) {
  const auto* const element = reinterpret_cast<const char*>(&string);
  switch (type(string)) {
    case TF_TSTR_SMALL: return element + 1;
    case TF_TSTR_LARGE: return std::bit_cast<const char*>(string.words[2]);
    case TF_TSTR_OFFSET: return element + (string.words[0] >> 32);
    default: return std::bit_cast<const char*>(string.words[1]);
  }
}

// Frees the block, if there is one, and leaves the element's own bytes as they are.
inline void destroy(const TF_TString& string) {
  if (type(string) == TF_TSTR_LARGE) std::free(std::bit_cast<void*>(string.words[2]));
}

// Makes an element that owns nothing a copy of the bytes. If memory is short it is left empty, and the result is false.
inline bool construct(TF_TString& string, const char* bytes, size_t size) {
  constexpr size_t kBlockGranule = 16;
  string = {};
  if (size <= kSmallCapacity) {
    string.words[0] = header(size, TF_TSTR_SMALL);
    if (size > 0) std::memcpy(reinterpret_cast<char*>(&string) + 1, bytes, size);
    return true;
  }
  const size_t capacity = size | (kBlockGranule - 1);
  auto* const block = static_cast<char*>(capacity < SIZE_MAX >> kTypeBits ? std::malloc(capacity + 1) : nullptr);
  if (block == nullptr) return false;
  std::memcpy(block, bytes, size);
  block[size] = '\0';
  string = {{header(size, TF_TSTR_LARGE), capacity, std::bit_cast<size_t>(block)}};
  return true;
}

}  // namespace tensormill::c_api::tstring
