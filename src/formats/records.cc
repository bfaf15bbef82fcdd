#include "formats/records.h"

#include <utility>

#include "base/error.h"
#include "formats/crc32c.h"
#include "formats/little_endian.h"

// A record is two checked fields: the payload's length as a uint64, and the payload.

namespace tensormill {
namespace {

constexpr size_t kChecksumBytes = sizeof(uint32_t);
constexpr size_t kHeaderBytes = sizeof(uint64_t) + kChecksumBytes;

void append_checked(std::string& record, std::string_view field) {
  record.append(field);
  record.append(bytes_of(masked(crc32c(field))));
}

// Whether the field of this size at the start of `bytes` matches the checksum that follows it.
bool is_intact(std::string_view bytes, size_t size) {
  return number_at<uint32_t>(bytes.data() + size) == masked(crc32c(bytes.substr(0, size)));
}

}  // namespace

std::string framed_record(std::string_view payload) {
  std::string record;
  record.reserve(kHeaderBytes + payload.size() + kChecksumBytes);
  append_checked(record, bytes_of(uint64_t{payload.size()}));
  append_checked(record, payload);
  return record;
}

void append_record(OutputFile& file, std::string_view payload) { file.append(framed_record(payload)); }

std::optional<std::string> RecordReader::next() {
  if (std::exchange(lost_, true)) return std::nullopt;
  const auto damage = [&, start = offset()](std::string_view what) {
    return data_loss("The record at offset {} of {} {}", start, stream_.path(), what);
  };

  const std::string_view header = stream_.peek(kHeaderBytes);
  lost_ = !header.empty();  // A file that has merely ended may yet grow.
  if (header.empty()) return std::nullopt;
  if (header.size() < kHeaderBytes) throw damage("is cut short");
  if (!is_intact(header, sizeof(uint64_t))) {
    throw damage(stream_.is_unexpected_gzip() ? "is compressed: read it with the compression type GZIP"
                                              : "has a damaged length, or this is no uncompressed TFRecord file");
  }
  const auto length = number_at<uint64_t>(header.data());
  stream_.consume(kHeaderBytes);

  const std::string_view body = stream_.peek(std::max(length, length + kChecksumBytes));
  if (body.size() < kChecksumBytes || body.size() - kChecksumBytes < length) throw damage("is cut short");
  stream_.consume(length + kChecksumBytes);
  lost_ = false;
  if (!is_intact(body, length)) throw damage("does not match its checksum");
  return std::string(body.substr(0, length));
}

}  // namespace tensormill
