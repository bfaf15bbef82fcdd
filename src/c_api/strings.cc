// TF_TString. Programs also read and write it with inline code of their own, so its bytes are part of the interface.
// The low two bits of the first byte give its type, and the size lies above them:
//
//     small    a size of 8 bits, then up to 22 bytes and a terminator
//     large    a size of 64 bits, a capacity, and a pointer from malloc
//     offset   a size of 32 bits, and 32 bits of distance from the element
//     view     a size of 64 bits, and a pointer
#include <bit>
#include <cstdlib>
#include <cstring>

#include "tensormill/c_api.h"

namespace {

static_assert(std::endian::native == std::endian::little && sizeof(TF_TString) == 24);

constexpr int kTypeBits = 2;
constexpr size_t kSmallCapacity = sizeof(TF_TString) - 2;
constexpr size_t kBlockGranule = 16;

size_t header(size_t size, TF_TString_Type type) { return size << kTypeBits | type; }

}  // namespace

void TF_StringInit(TF_TString* string) { *string = {}; }

TF_TString_Type TF_StringGetType(const TF_TString* string) {
  return static_cast<TF_TString_Type>(string->words[0] & ((1U << kTypeBits) - 1));
}

size_t TF_StringGetSize(const TF_TString* string) {
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL: return static_cast<uint8_t>(string->words[0]) >> kTypeBits;
    case TF_TSTR_OFFSET: return static_cast<uint32_t>(string->words[0]) >> kTypeBits;
    default: return string->words[0] >> kTypeBits;
  }
}

size_t TF_StringGetCapacity(const TF_TString* string) {
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL: return kSmallCapacity;
    case TF_TSTR_LARGE: return string->words[1];
    default: return 0;
  }
}

const char* TF_StringGetDataPointer(const TF_TString* string) {
  const auto* const element = reinterpret_cast<const char*>(string);
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL: return element + 1;
    case TF_TSTR_LARGE: return std::bit_cast<const char*>(string->words[2]);
    case TF_TSTR_OFFSET: return element + (string->words[0] >> 32);
    default: return std::bit_cast<const char*>(string->words[1]);
  }
}

void TF_StringDealloc(TF_TString* string) {
  if (TF_StringGetType(string) == TF_TSTR_LARGE) std::free(std::bit_cast<void*>(string->words[2]));
  *string = {};
}

void TF_StringAssignView(TF_TString* string, const char* bytes, size_t size) {
  TF_StringDealloc(string);
  *string = {{header(size, TF_TSTR_VIEW), std::bit_cast<size_t>(bytes), 0}};
}

void TF_StringCopy(TF_TString* string, const char* bytes, size_t size) {
  TF_TString copy{};  // Made aside, since `bytes` may lie in the string itself.
  if (size <= kSmallCapacity) {
    copy.words[0] = header(size, TF_TSTR_SMALL);
    if (size > 0) std::memcpy(reinterpret_cast<char*>(&copy) + 1, bytes, size);
  } else if (const size_t capacity = size | (kBlockGranule - 1); capacity < SIZE_MAX >> kTypeBits) {
    if (auto* const block = static_cast<char*>(std::malloc(capacity + 1))) {
      std::memcpy(block, bytes, size);
      block[size] = '\0';
      copy = {{header(size, TF_TSTR_LARGE), capacity, std::bit_cast<size_t>(block)}};
    }
  }
  TF_StringDealloc(string);
  *string = copy;
}
