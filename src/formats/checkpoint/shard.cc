#include "formats/checkpoint/shard.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "base/error.h"
#include "base/thread_pool.h"
#include "formats/crc32c.h"
#include "formats/little_endian.h"

// Numbers are stored as they lie in memory. Strings are stored as their lengths in varints, a checksum of the lengths,
// and then their bytes.

namespace tensormill {
namespace {

// Small enough to be still in cache when it is checksummed.
constexpr uint64_t kChunkBytes = uint64_t{256} << 10;
constexpr uint64_t kTaskBytes = uint64_t{2} << 20;

// Checksums cover a string's length as a fixed-size integer, not as the varint that is stored.
uint32_t length_crc32c(uint64_t length, uint32_t crc) {
  return crc32c(bytes_of(length).substr(0, length <= std::numeric_limits<uint32_t>::max() ? 4 : 8), crc);
}

void append_varint(OutputFile& shard, uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  shard.append(bytes += static_cast<char>(value));
}

// Through a copy, which no other step can change between the checksum and the write.
uint32_t append_numbers(OutputFile& shard, const Tensor& tensor) {
  uint32_t crc = 0;
  std::string chunk;
  for (uint64_t done = 0; done < tensor.bytes(); done += chunk.size()) {
    chunk.assign(tensor.data<char>() + done, std::min(kChunkBytes, tensor.bytes() - done));
    crc = crc32c(chunk, crc);
    shard.append(chunk);
  }
  return crc;
}

uint32_t append_strings(OutputFile& shard, const Tensor& tensor) {
  uint32_t crc = 0;
  for (const std::string& element : tensor.elements<std::string>()) {
    append_varint(shard, element.size());
    crc = length_crc32c(element.size(), crc);
  }
  const auto append = [&](std::string_view bytes) {
    shard.append(bytes);
    crc = crc32c(bytes, crc);
  };
  append(bytes_of(masked(crc)));
  for (const std::string& element : tensor.elements<std::string>()) append(element);
  return crc;
}

uint32_t read_checksummed(const InputFile& shard, uint64_t offset, std::span<char> into) {
  uint32_t crc = 0;
  for (uint64_t done = 0; done < into.size(); done += kChunkBytes) {
    const std::span chunk = into.subspan(done, std::min(kChunkBytes, into.size() - done));
    shard.read(offset + done, chunk);
    crc = crc32c({chunk.data(), chunk.size()}, crc);
  }
  return crc;
}

// Returns whether the checksum is right. A remote file is read in order, since it is fetched ahead.
bool read_numbers(const InputFile& shard, const StoredBytes& bytes, char* destination) {
  const std::span all(destination, bytes.size);
  if (bytes.size <= kTaskBytes || !is_local(shard.path())) {
    return masked(read_checksummed(shard, bytes.offset, all)) == bytes.checksum;
  }
  std::vector<uint32_t> crcs((bytes.size + kTaskBytes - 1) / kTaskBytes);
  const auto piece = [&](size_t i) {
    return all.subspan(i * kTaskBytes, std::min(kTaskBytes, bytes.size - i * kTaskBytes));
  };
  parallel_for(std::ssize(crcs),
               [&](int64_t i) { crcs[i] = read_checksummed(shard, bytes.offset + i * kTaskBytes, piece(i)); });
  uint32_t crc = 0;
  for (size_t i = 0; i < crcs.size(); ++i) crc = combine_crc32c(crc, crcs[i], piece(i).size());
  return masked(crc) == bytes.checksum;
}

// Returns whether the lengths add up and the checksum is right.
bool read_strings(const InputFile& shard, const StoredBytes& bytes, std::span<std::string> elements) {
  std::string stored(bytes.size, '\0');
  shard.read(bytes.offset, stored);
  std::string_view rest = stored;

  uint32_t crc = 0;
  std::vector<uint64_t> lengths(elements.size());
  for (uint64_t& length : lengths) {
    const std::optional<uint64_t> varint = take_varint(rest);
    if (!varint) return false;
    length = *varint;
    crc = length_crc32c(length, crc);
  }
  if (rest.size() < sizeof(crc) || masked(crc32c(rest, crc)) != bytes.checksum) return false;
  rest.remove_prefix(sizeof(crc));
  for (size_t i = 0; i < elements.size(); ++i) {
    if (lengths[i] > rest.size()) return false;
    elements[i] = rest.substr(0, lengths[i]);
    rest.remove_prefix(lengths[i]);
  }
  return rest.empty();
}

}  // namespace

StoredBytes append_to_shard(OutputFile& shard, const Tensor& tensor) {
  const uint64_t offset = shard.size();
  const uint32_t crc = tensor.dtype() == DType::kString ? append_strings(shard, tensor) : append_numbers(shard, tensor);
  return {.offset = offset, .size = shard.size() - offset, .checksum = masked(crc)};
}

Tensor read_from_shard(const InputFile& shard, std::string_view name, const CheckpointEntry& entry) {
  const DType dtype = dtype_numbered(entry.dtype_number);

  // Nothing large is allocated until the file is known to be large enough to fill it.
  if (entry.bytes.size > kChunkBytes) shard.check_size(entry.bytes.end());
  const uint64_t count = element_count(entry.dims);
  const uint64_t size = entry.bytes.size;
  if (dtype == DType::kString ? count > size : size % size_of(dtype) != 0 || size / size_of(dtype) != count) {
    throw data_loss("{} has {} bytes for {}, a {} tensor of shape {}", shard.path(), size, name, to_string(dtype),
                    to_string(entry.dims));
  }

  Tensor tensor(dtype, entry.dims);
  const bool intact = dtype == DType::kString ? read_strings(shard, entry.bytes, tensor.elements<std::string>())
                                              : read_numbers(shard, entry.bytes, tensor.data<char>());
  if (!intact) throw data_loss("{} is damaged: the bytes of {} do not match their checksum", shard.path(), name);
  if (dtype == DType::kBool) {
    for (uint8_t& byte : tensor.elements<uint8_t>()) byte = static_cast<uint8_t>(byte != 0);
  }
  return tensor;
}

}  // namespace tensormill
