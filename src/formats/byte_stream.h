// The bytes of a file from first to last, inflated if it is compressed. One thread at a time may use an object.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/file_system.h"

namespace tensormill {

enum class Compression : uint8_t { kNone, kZlib, kGzip };

// From "", "ZLIB" or "GZIP".
Compression parse_compression(std::string_view name);

// Throws kDataLoss for damage, and kResourceExhausted if the result would pass `most_bytes`.
std::string decompress(std::string_view bytes, Compression compression, size_t most_bytes = size_t{4} << 30);

class Inflater;

class ByteStream {
 public:
  ByteStream(const std::string& path, Compression compression);
  ByteStream(ByteStream&&) noexcept;
  ~ByteStream();

  const std::string& path() const { return file_.path(); }
  uint64_t offset() const { return offset_; }

  // At least the next `count` bytes, or all that are left. They are valid until the next call. Damage to the
  // compression throws kDataLoss, once all that comes before it has been used; after that the stream has ended.
  std::string_view peek(uint64_t count) {
    if (buffer_.size() - used_ < count) fill(count);
    return std::string_view(buffer_).substr(used_);
  }

  // Passes bytes that peek() has shown.
  void consume(size_t count) {
    used_ += count;
    offset_ += count;
  }

  // Passes any number, and says whether there were as many.
  bool skip(uint64_t count);

  // Whether the file starts as a gzip file does, though it was opened as an uncompressed one. Only before any is used.
  bool is_unexpected_gzip() { return !inflater_ && offset_ == 0 && peek(3).starts_with("\x1f\x8b\x08"); }

 private:
  void fill(uint64_t count);

  InputFile file_;
  std::unique_ptr<Inflater> inflater_;
  std::string buffer_;
  size_t used_ = 0;
  uint64_t offset_ = 0;
};

}  // namespace tensormill
