#include "formats/record_source.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/records.h"

namespace tensormill {
namespace {

using namespace std::string_view_literals;

// A source that cannot find its way again after an error.
class StreamSource : public RecordSource {
 public:
  StreamSource(const std::string& path, Compression compression) : RecordSource(path), stream_(path, compression) {}

  std::optional<std::string> next() final {
    if (std::exchange(has_ended_, true)) return std::nullopt;
    std::optional<std::string> record = read();
    has_ended_ = !record;
    return record;
  }

 protected:
  virtual std::optional<std::string> read() = 0;

  ByteStream stream_;

 private:
  bool has_ended_ = false;
};

// Whether a line of CSV ends inside a quoted field. A quote opens one only at its start, or just after another quote.
bool ends_in_quotes(std::string_view line, char delimiter, bool starts_in_quotes) {
  bool is_open = starts_in_quotes;
  size_t after_closing = 0;
  for (size_t i = line.find('"'); i != std::string_view::npos; i = line.find('"', i + 1)) {
    if (is_open) after_closing = i + 1;
    is_open = !is_open && (i == after_closing || line[i - 1] == delimiter);
  }
  return is_open;
}

class TextLines final : public StreamSource {
 public:
  TextLines(const std::string& path, Compression compression, int64_t header_lines,
            std::optional<char> csv_delimiter = std::nullopt)
      : StreamSource(path, compression), header_lines_(header_lines), csv_delimiter_(csv_delimiter) {}

  std::optional<int64_t> position() const override { return line_number_; }

 private:
  static constexpr size_t kSampleBytes = 8 << 10;

  std::optional<std::string> read() override {
    if (line_number_ == 0) examine_start();
    while (true) {
      std::optional<std::string> line = next_line();
      if (!line) return line;
      line_number_ += 1 + inner_breaks_;
      if (csv_delimiter_) inner_breaks_ = std::ranges::count(*line, terminator_);
      if (line_number_ > header_lines_) return line;
    }
  }

  void examine_start() {
    if (stream_.is_unexpected_gzip())
      throw invalid_argument("{} is compressed: read it with compression_type='GZIP'", stream_.path());
    if (stream_.peek(3).starts_with("\xEF\xBB\xBF")) stream_.consume(3);
    const std::string_view start = stream_.peek(kSampleBytes);
    const auto zeros_from = [&](size_t i) { return start.size() >= 4 && start[i] == 0 && start[i + 2] == 0; };
    if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") || start.starts_with("\0\0\xFE\xFF"sv) ||
        zeros_from(0) != zeros_from(1)) {
      throw invalid_argument("{} is encoded in UTF-16 or UTF-32. Save it as UTF-8", stream_.path());
    }
    // Spreadsheets on the Mac end lines with a carriage return alone.
    if (start.find('\n') == std::string_view::npos && start.find('\r') < start.size() - 1) terminator_ = '\r';
  }

  // Blank lines count only once something follows them.
  std::optional<std::string> next_line() {
    while (held_.empty()) {
      if (stream_.peek(1).empty()) return std::nullopt;
      held_ = cut_line();
      blank_lines_ += held_.empty() ? 1 : 0;
    }
    if (blank_lines_ == 0) return std::exchange(held_, {});
    --blank_lines_;
    return "";
  }

  std::string cut_line() {
    std::string line;
    for (bool is_quoted = false;; line += terminator_) {
      const size_t start = line.size();
      append_to_terminator(line);
      is_quoted = csv_delimiter_ && ends_in_quotes(std::string_view(line).substr(start), *csv_delimiter_, is_quoted);
      if (!is_quoted || stream_.peek(1).empty()) break;
    }
    while (line.ends_with('\r')) line.pop_back();
    return line;
  }

  void append_to_terminator(std::string& line) {
    for (std::string_view bytes; !(bytes = stream_.peek(1)).empty();) {
      const size_t length = std::min(bytes.find(terminator_), bytes.size());
      line.append(bytes.substr(0, length));
      stream_.consume(std::min(length + 1, bytes.size()));
      if (length < bytes.size()) break;
    }
  }

  int64_t header_lines_;
  std::optional<char> csv_delimiter_;  // With one, a line goes on through the breaks in its quoted fields.
  int64_t line_number_ = 0;
  int64_t inner_breaks_ = 0;  // Of the latest line.
  int64_t blank_lines_ = 0;
  std::string held_;  // The line after those.
  char terminator_ = '\n';
};

class FixedLengthRecords final : public StreamSource {
 public:
  FixedLengthRecords(const std::string& path, Compression compression, FixedLayout layout)
      : StreamSource(path, compression), layout_(layout) {}

  std::optional<int64_t> position() const override { return count_ - 1; }

 private:
  std::optional<std::string> read() override {
    if (!stream_.skip(count_ == 0 ? layout_.header_bytes : layout_.hop_bytes)) return std::nullopt;
    const uint64_t needed = static_cast<uint64_t>(layout_.record_bytes) + layout_.footer_bytes;
    const std::string_view bytes = stream_.peek(needed);
    if (bytes.size() >= needed) {
      ++count_;
      return std::string(bytes.substr(0, layout_.record_bytes));
    }
    if (layout_.allows_excess || bytes.size() == layout_.footer_bytes) return std::nullopt;
    throw invalid_argument("{} is not a header of {} bytes, whole records of {} and a footer of {}", stream_.path(),
                           layout_.header_bytes, layout_.record_bytes, layout_.footer_bytes);
  }

  FixedLayout layout_;
  int64_t count_ = 0;
};

class TfRecords final : public RecordSource {
 public:
  TfRecords(const std::string& path, Compression compression) : RecordSource(path), reader_(path, compression) {}

  std::optional<std::string> next() override {
    offset_ = reader_.offset();
    return reader_.next();
  }
  std::optional<int64_t> position() const override { return offset_; }

 private:
  RecordReader reader_;
  uint64_t offset_ = 0;
};

class OneRecord final : public RecordSource {
 public:
  OneRecord(const std::string& path, std::string record) : RecordSource(path), record_(std::move(record)) {}

  std::optional<std::string> next() override { return std::exchange(record_, std::nullopt); }
  std::optional<int64_t> position() const override { return std::nullopt; }

 private:
  std::optional<std::string> record_;
};

}  // namespace

RecordFormat text_lines(Compression compression, int64_t header_lines) {
  if (header_lines < 0) throw invalid_argument("skip_header_lines must be >= 0, not {}", header_lines);
  return [=](const std::string& path) { return std::make_unique<TextLines>(path, compression, header_lines); };
}

RecordFormat csv_records(Compression compression, bool has_header, char delimiter) {
  return [=](const std::string& path) { return std::make_unique<TextLines>(path, compression, has_header, delimiter); };
}

std::vector<std::string> read_lines(const std::string& path, int64_t limit) {
  TextLines source(path, Compression::kNone, 0);
  std::vector<std::string> lines;
  for (std::optional<std::string> line; std::ssize(lines) != limit && (line = source.next());) {
    lines.push_back(std::move(*line));
  }
  return lines;
}

RecordFormat tf_records(Compression compression) {
  return [=](const std::string& path) { return std::make_unique<TfRecords>(path, compression); };
}

RecordFormat fixed_length_records(Compression compression, FixedLayout layout) {
  if (layout.record_bytes <= 0) throw invalid_argument("record_bytes must be > 0, not {}", layout.record_bytes);
  if (layout.header_bytes < 0 || layout.footer_bytes < 0 || layout.hop_bytes < 0)
    throw invalid_argument("header_bytes, footer_bytes and hop_bytes must be >= 0");
  if (layout.hop_bytes == 0) layout.hop_bytes = layout.record_bytes;
  return [=](const std::string& path) { return std::make_unique<FixedLengthRecords>(path, compression, layout); };
}

RecordFormat whole_files() {
  return [](const std::string& path) { return std::make_unique<OneRecord>(path, InputFile(path).read_all()); };
}

RecordFormat paths_as_records() {
  return [](const std::string& path) { return std::make_unique<OneRecord>(path, path); };
}

}  // namespace tensormill
