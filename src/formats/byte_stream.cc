#include "formats/byte_stream.h"

#include <zlib.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"

namespace tensormill {
namespace {

constexpr size_t kFirstChunkBytes = size_t{16} << 10;
constexpr size_t kChunkBytes = size_t{256} << 10;

struct MemoryFile {
  std::string_view bytes;

  static std::string_view path() { return "The string"; }
  size_t read_up_to(uint64_t offset, std::span<char> into) const {
    return bytes.copy(into.data(), into.size(), offset);
  }
};

}  // namespace

Compression parse_compression(std::string_view name) {
  if (name.empty()) return Compression::kNone;
  if (name == "ZLIB") return Compression::kZlib;
  if (name == "GZIP") return Compression::kGzip;
  throw invalid_argument("Unsupported compression_type '{}': it must be '', 'ZLIB' or 'GZIP'", name);
}

// Its `file` is an InputFile, or anything that reads like one.
class Inflater {
 public:
  explicit Inflater(Compression compression) : is_gzip_(compression == Compression::kGzip) {
    constexpr int kGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + (is_gzip_ ? kGzipHeader : 0)) != Z_OK)
      throw resource_exhausted("Out of memory");
  }
  ~Inflater() { inflateEnd(&stream_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  // Gives no bytes only at the end.
  size_t read(const auto& file, std::span<char> into) {
    stream_.next_out = reinterpret_cast<Bytef*>(into.data());
    stream_.avail_out = into.size();
    while (!has_ended_ && stream_.avail_out > 0) advance(file);
    const size_t count = into.size() - stream_.avail_out;
    if (count == 0 && !damage_.empty()) {
      throw data_loss("{} is damaged, or is no {} file: {}", file.path(), is_gzip_ ? "GZIP" : "ZLIB",
                      std::exchange(damage_, {}));
    }
    return count;
  }

 private:
  void advance(const auto& file) {
    if (stream_.avail_in == 0) {
      stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
      stream_.avail_in = file.read_up_to(file_offset_, input_);
      file_offset_ += stream_.avail_in;
    }
    if (stream_.avail_in == 0 && stream_.total_in == 0) {
      has_ended_ = true;
      return;
    }
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_STREAM_END) {
      inflateReset(&stream_);  // Compressed files may be concatenated.
    } else if (status != Z_OK) {
      damage_ = stream_.msg != nullptr ? stream_.msg : "it is cut short";
      has_ended_ = true;
    }
  }

  bool is_gzip_;
  z_stream stream_{};
  std::string input_ = std::string(kChunkBytes / 4, '\0');
  uint64_t file_offset_ = 0;
  bool has_ended_ = false;
  std::string damage_;
};

std::string decompress(std::string_view bytes, Compression compression, size_t most_bytes) {
  if (compression == Compression::kNone) return std::string(bytes);
  Inflater inflater(compression);
  std::string result;
  std::string chunk(kFirstChunkBytes, '\0');
  while (const size_t count = inflater.read(MemoryFile{bytes}, chunk)) {
    if (result.size() + count > most_bytes) throw resource_exhausted("A string inflates to over {} bytes", most_bytes);
    result.append(chunk, 0, count);
  }
  return result;
}

ByteStream::ByteStream(const std::string& path, Compression compression)
    : file_(path), inflater_(compression == Compression::kNone ? nullptr : std::make_unique<Inflater>(compression)) {}
ByteStream::ByteStream(ByteStream&&) noexcept = default;
ByteStream::~ByteStream() = default;

// The buffer grows only as bytes arrive, so a wild count costs no more than the file holds.
void ByteStream::fill(uint64_t count) {
  buffer_.erase(0, std::exchange(used_, 0));
  while (buffer_.size() < count) {
    const size_t held = buffer_.size();
    buffer_.resize(held + (offset_ + held == 0 ? kFirstChunkBytes : kChunkBytes));
    const std::span<char> room = std::span(buffer_).subspan(held);
    try {
      buffer_.resize(held + (inflater_ ? inflater_->read(file_, room) : file_.read_up_to(offset_ + held, room)));
    } catch (...) {
      buffer_.resize(held);
      throw;
    }
    if (buffer_.size() == held) return;
  }
}

bool ByteStream::skip(uint64_t count) {
  while (count > 0) {
    const size_t available = std::min<uint64_t>(peek(1).size(), count);
    if (available == 0) return false;
    consume(available);
    count -= available;
  }
  return true;
}

}  // namespace tensormill
