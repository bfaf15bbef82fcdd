// TFRecord files: a series of byte strings, each with its length and checksums. One thread at a time may use an object.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file_system.h"

namespace tensormill {

void append_record(OutputFile& file, std::string_view payload);

class RecordReader {
 public:
  explicit RecordReader(const std::string& path) : file_(path) {}

  // The next record, or nothing at the end of the file. Throws kDataLoss, with the file and offset, for a bad record.
  // Reading may go on: after a damaged payload with the next record, and after any other damage at the end.
  std::optional<std::string> next();

 private:
  std::string take(uint64_t count);

  InputFile file_;
  std::string buffer_;  // The bytes from buffer_offset_ on.
  uint64_t buffer_offset_ = 0;
  uint64_t offset_ = 0;
  bool lost_ = false;  // Nobody knows where the next record starts.
};

}  // namespace tensormill
