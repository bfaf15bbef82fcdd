// The Castagnoli checksum, which guards records and checkpoints. Any thread may call these.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace tensormill {

// The checksum of `bytes`, following on from bytes whose checksum was `crc`.
uint32_t crc32c(std::string_view bytes, uint32_t crc = 0);

// The checksum of two runs of bytes, one after the other, from the checksum of each.
uint32_t combine_crc32c(uint32_t first, uint32_t second, uint64_t second_size);

// The same as crc32c from tables, for processors without an instruction for it.
uint32_t portable_crc32c(std::string_view bytes, uint32_t crc = 0);

// Files hold checksums in this form, because the checksum of bytes that include their own checksum is a constant.
constexpr uint32_t masked(uint32_t crc) { return std::rotr(crc, 15) + 0xa282ead8U; }

}  // namespace tensormill
