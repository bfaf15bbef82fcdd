// A file as a series of byte strings, for readers and datasets alike. One thread at a time may use a source.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "formats/byte_stream.h"

namespace tensormill {

class RecordSource {
 public:
  explicit RecordSource(std::string path) : path_(std::move(path)) {}
  virtual ~RecordSource() = default;

  // The next record, or nothing at the end. Errors name the file. After one, reading goes on with the next record that
  // can be found, or finds the end.
  virtual std::optional<std::string> next() = 0;

  const std::string& path() const { return path_; }

  // The line, index or offset of the latest record, if a file holds several.
  virtual std::optional<int64_t> position() const = 0;

 private:
  std::string path_;
};

// Opens a file. These functions check their arguments at once.
using RecordFormat = std::function<std::unique_ptr<RecordSource>(const std::string& path)>;

// Lines of UTF-8 or any other superset of ASCII, without their ends. A byte-order mark, and blank lines at the end of
// the file, are dropped.
RecordFormat text_lines(Compression compression, int64_t header_lines = 0);

// The same, but a line break in a quoted field does not end its record.
RecordFormat csv_records(Compression compression, bool has_header, char delimiter);

// The first `limit` lines of an uncompressed file, or all if it is negative.
std::vector<std::string> read_lines(const std::string& path, int64_t limit = -1);

RecordFormat tf_records(Compression compression);

struct FixedLayout {
  int64_t header_bytes;
  int64_t record_bytes;
  int64_t footer_bytes;
  int64_t hop_bytes = 0;      // From the start of one record to that of the next. Zero for record_bytes.
  bool allows_excess = true;  // Otherwise it is an error if the last record is incomplete.
};
RecordFormat fixed_length_records(Compression compression, FixedLayout layout);

// One record: the file's contents, or the path itself.
RecordFormat whole_files();
RecordFormat paths_as_records();

}  // namespace tensormill
