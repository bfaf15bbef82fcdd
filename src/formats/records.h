// TFRecord files: a series of byte strings, each with its length and checksums. One thread at a time may use an object.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/byte_stream.h"

namespace tensormill {

// The bytes that stand for a payload in a file.
std::string framed_record(std::string_view payload);
void append_record(OutputFile& file, std::string_view payload);

class RecordReader {
 public:
  explicit RecordReader(const std::string& path, Compression compression = Compression::kNone)
      : stream_(path, compression) {}

  uint64_t offset() const { return stream_.offset(); }  // Of the next record, among the inflated bytes.

  // The next record, or nothing at the end of the file. Throws kDataLoss, with the file and offset, for a bad record.
  // Reading may go on: after a damaged payload with the next record, and after any other damage at the end.
  std::optional<std::string> next();

 private:
  ByteStream stream_;
  bool lost_ = false;  // Nobody knows where the next record starts.
};

}  // namespace tensormill
