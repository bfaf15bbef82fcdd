#include "formats/crc32c.h"

#include <array>

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

#include "formats/little_endian.h"

namespace tensormill {
namespace {

constexpr uint32_t kPolynomial = 0x82f63b78;

// kTables[n][b] is the remainder of the byte b followed by n zero bytes.
constexpr auto kTables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ ((remainder & 1) * kPolynomial);
      table[byte] = remainder;
    }
  }
  return tables;
}();

// Polynomials modulo kPolynomial, with the constant term in the highest bit.
constexpr uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = (b >> 1) ^ ((b & 1) * kPolynomial)) product ^= (a >> 31) * b;
  return product;
}

// What a remainder is multiplied by when `count` zero bytes follow: x to the power of 8 * count.
constexpr uint32_t shift_factor(uint64_t count) {
  uint32_t factor = 1U << 31;
  for (uint32_t square = 1U << 23; count != 0; count >>= 1, square = multiply(square, square)) {
    if ((count & 1) != 0) factor = multiply(factor, square);
  }
  return factor;
}

#ifdef __x86_64__
[[gnu::target("sse4.2")]] uint32_t sse_crc32c(std::string_view bytes, uint32_t crc) {
  // The instruction takes three cycles but can start in each, so three lanes run as fast as one.
  constexpr size_t kLaneBytes = 8192;
  constexpr uint32_t kLaneFactor = shift_factor(kLaneBytes);
  uint64_t state = ~crc;
  for (; bytes.size() >= 3 * kLaneBytes; bytes.remove_prefix(3 * kLaneBytes)) {
    uint64_t second = 0;
    uint64_t third = 0;
    for (size_t i = 0; i < kLaneBytes; i += 8) {
      state = _mm_crc32_u64(state, number_at<uint64_t>(&bytes[i]));
      second = _mm_crc32_u64(second, number_at<uint64_t>(&bytes[i + kLaneBytes]));
      third = _mm_crc32_u64(third, number_at<uint64_t>(&bytes[i + 2 * kLaneBytes]));
    }
    state = multiply(kLaneFactor, multiply(kLaneFactor, state) ^ second) ^ third;
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) state = _mm_crc32_u64(state, number_at<uint64_t>(bytes.data()));
  for (const char byte : bytes) state = _mm_crc32_u8(state, byte);
  return ~state;
}
#endif

}  // namespace

uint32_t combine_crc32c(uint32_t first, uint32_t second, uint64_t second_size) {
  return multiply(shift_factor(second_size), first) ^ second;
}

uint32_t portable_crc32c(std::string_view bytes, uint32_t crc) {
  uint32_t state = ~crc;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const uint64_t word = number_at<uint64_t>(bytes.data()) ^ state;
    state = 0;
    for (int i = 0; i < 8; ++i) state ^= kTables[7 - i][(word >> (8 * i)) & 0xff];
  }
  for (const char byte : bytes) state = (state >> 8) ^ kTables[0][(state ^ byte) & 0xff];
  return ~state;
}

uint32_t crc32c(std::string_view bytes, uint32_t crc) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return sse_crc32c(bytes, crc);
#endif
  return portable_crc32c(bytes, crc);
}

}  // namespace tensormill
