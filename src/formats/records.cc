#include "formats/records.h"

#include "base/error.h"
#include "formats/crc32c.h"
#include "formats/little_endian.h"

// A record is two checked fields: the payload's length as a uint64, and the payload.

namespace tensormill {
namespace {

constexpr uint64_t kReadAheadBytes = uint64_t{256} << 10;
constexpr size_t kChecksumBytes = sizeof(uint32_t);

void append_checked(OutputFile& file, std::string_view field) {
  file.append(field);
  file.append(bytes_of(masked(crc32c(field))));
}

// Drops the checksum from the end of a field, and says whether it was right.
bool strip_checksum(std::string& field) {
  const size_t size = field.size() - kChecksumBytes;
  const auto checksum = number_at<uint32_t>(field.data() + size);
  field.resize(size);
  return checksum == masked(crc32c(field));
}

}  // namespace

void append_record(OutputFile& file, std::string_view payload) {
  append_checked(file, bytes_of(uint64_t{payload.size()}));
  append_checked(file, payload);
}

std::optional<std::string> RecordReader::next() {
  if (lost_) return std::nullopt;
  const uint64_t start = offset_;
  const auto damage = [&](std::string_view what, bool lost) {
    lost_ = lost;
    return data_loss("The record at offset {} of {} {}", start, file_.path(), what);
  };

  std::string header = take(sizeof(uint64_t) + kChecksumBytes);
  if (header.empty()) return std::nullopt;
  if (header.size() < sizeof(uint64_t) + kChecksumBytes) throw damage("is cut short", true);
  if (!strip_checksum(header)) throw damage("has a damaged length, or this is no uncompressed TFRecord file", true);

  const auto length = number_at<uint64_t>(header.data());
  if (length > kReadAheadBytes && length > file_.size()) throw damage("is cut short", true);
  std::string payload = take(length + kChecksumBytes);
  if (payload.size() < length + kChecksumBytes) throw damage("is cut short", true);
  if (!strip_checksum(payload)) throw damage("does not match its checksum", false);
  return payload;
}

// The next bytes: fewer than `count` only at the end of the file.
std::string RecordReader::take(uint64_t count) {
  std::string bytes;
  if (count >= kReadAheadBytes) {
    bytes.resize(count);
    bytes.resize(file_.read_up_to(offset_, bytes));
  } else {
    if (offset_ + count > buffer_offset_ + buffer_.size()) {
      buffer_offset_ = offset_;
      buffer_.resize(kReadAheadBytes);
      buffer_.resize(file_.read_up_to(offset_, buffer_));
    }
    bytes = buffer_.substr(offset_ - buffer_offset_, count);
  }
  offset_ += bytes.size();
  return bytes;
}

}  // namespace tensormill
