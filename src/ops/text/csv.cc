#include "ops/text/csv.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "ops/text/elements.h"

namespace tensormill::ops {
namespace {

// The cells of one CSV record in turn, as RFC 4180 has them.
class Cells {
 public:
  Cells(std::string_view record, char delimiter, bool has_quotes)
      : rest_(record), delimiter_(delimiter), has_quotes_(has_quotes) {
    // Records that were cut from a file by other means than a reader still carry these.
    if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
    while (rest_.ends_with('\n') || rest_.ends_with('\r')) rest_.remove_suffix(1);
    has_more_ = !rest_.empty();
  }

  bool has_more() const { return has_more_; }

  // Valid until the next call.
  std::string_view next() {
    const std::string_view cell = has_quotes_ && rest_.starts_with('"') ? take_quoted() : take_plain();
    has_more_ = !rest_.empty();
    if (has_more_) rest_.remove_prefix(1);
    return cell;
  }

 private:
  std::string_view take_plain() {
    size_t length = 0;
    for (; length < rest_.size() && rest_[length] != delimiter_; ++length) {
      const char c = rest_[length];
      if (c == '\n' || c == '\r' || (c == '"' && has_quotes_)) {
        throw invalid_argument("Unquoted fields cannot have quotes/CRLFs inside");
      }
    }
    const std::string_view cell = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return cell;
  }

  std::string_view take_quoted() {
    unquoted_.clear();
    while (true) {
      const size_t end = rest_.find('"', 1);
      if (end == std::string_view::npos) throw invalid_argument("A quoted field has no closing quote");
      unquoted_ += rest_.substr(1, end - 1);
      rest_.remove_prefix(end + 1);
      if (rest_.empty() || rest_.front() == delimiter_) return unquoted_;
      if (rest_.front() != '"') throw invalid_argument("A quote inside a quoted field has to be doubled");
      unquoted_ += '"';
    }
  }

  std::string_view rest_;
  std::string unquoted_;
  char delimiter_;
  bool has_quotes_;
  bool has_more_;
};

class CsvDecoder {
 public:
  CsvDecoder(const CsvFormat& format, const Dims& dims) : format_(format) {
    columns_.reserve(format.defaults.size());
    for (const Tensor& fallback : format.defaults) columns_.emplace_back(Tensor(fallback.dtype(), dims));
  }

  Results<Tensor> decode(const Tensor& records) && {
    for (int64_t row = 0; row < records.size(); ++row) {
      const std::string& record = strings_of(records)[row];
      try {
        decode_record(record, row);
      } catch (const Error& error) {
        const std::string place = records.rank() == 0 ? "the record" : fmt::format("record {},", row);
        throw invalid_argument("{} in {} {}{}", error.what(), place, excerpt(record), delimiter_hint(record));
      }
    }
    return std::move(columns_);
  }

 private:
  void decode_record(std::string_view record, int64_t row) const {
    Cells cells(record, format_.delimiter, format_.has_quotes);
    const std::span<const int64_t> selected = format_.selected;
    size_t stored = 0;
    int64_t column = 0;
    for (; cells.has_more() && (selected.empty() || stored < selected.size()); ++column) {
      try {
        const std::string_view cell = cells.next();
        if (selected.empty() ? stored < columns_.size() : selected[stored] == column) store(cell, stored++, row);
      } catch (const Error& error) {
        throw invalid_argument("{}: column {} (counting from 1)", error.what(), column + 1);
      }
    }
    const int64_t expected = selected.empty() ? std::ssize(columns_) : selected.back() + 1;
    if (column == 0) throw invalid_argument("Expect {} fields but have 0: the line is blank", expected);
    if (column != expected) throw invalid_argument("Expect {} fields but have {}", expected, column);
  }

  void store(std::string_view cell, size_t output, int64_t row) const {
    const Tensor& column = columns_[output];
    const bool is_text = column.dtype() == DType::kString;
    if (!is_text) {
      while (!cell.empty() && absl::ascii_isspace(cell.front())) cell.remove_prefix(1);
      while (!cell.empty() && absl::ascii_isspace(cell.back())) cell.remove_suffix(1);
    }
    if (cell.empty() || cell == format_.missing) {
      if (format_.defaults[output].size() == 0) throw invalid_argument("A field is required but missing");
      copy_elements(format_.defaults[output], 0, column, row, 1);
    } else if (is_text) {
      column.data<std::string>()[row] = cell;
    } else if (!parse_number(cell, column, row)) {
      throw invalid_argument("{} is not a valid {}", excerpt(cell), to_string(column.dtype()));
    }
  }

  std::string delimiter_hint(std::string_view record) const {
    for (const char other : {',', ';', '\t', '|'}) {
      if (other == format_.delimiter || columns_.size() < 2 ||
          std::ranges::count(record, other) + 1 != std::ssize(columns_))
        continue;
      return fmt::format(". Did you mean field_delim={}?", excerpt({&other, 1}));
    }
    return "";
  }

  const CsvFormat& format_;
  Results<Tensor> columns_;
};

CsvFormat format_of(const KernelContext& op) {
  return {.defaults = op.inputs().subspan(1),
          .selected = op.attr<Dims>("select_cols"),
          .missing = op.attr<std::string>("na_value"),
          .delimiter = op.attr<std::string>("field_delim").front(),
          .has_quotes = op.attr<bool>("use_quote_delim")};
}

Results<Shape> csv_shapes(const Inference& op) {
  const std::span<const Shape> defaults = op.inputs().subspan(1);
  check_csv_options(defaults, op.attr<std::vector<DType>>("OUT_TYPE"), op.attr<Dims>("select_cols"),
                    op.attr<std::string>("field_delim"));
  Results<Shape> results;
  for (size_t i = 0; i < defaults.size(); ++i) results.push_back(op.input(0));
  return results;
}

void define_ops(OpRegistry& registry) {
  registry.op("DecodeCSV")
      .input("records: string")
      .input("record_defaults: OUT_TYPE")
      .output("output: OUT_TYPE")
      .attr("OUT_TYPE: list(type)")
      .attr("field_delim: string", ",")
      .attr("use_quote_delim: bool", true)
      .attr("na_value: string", "")
      .attr("select_cols: list(int)", Dims{})
      .shape(csv_shapes)
      .kernel([](KernelContext& op) { return decode_csv(format_of(op), op.input(0)); })
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace

void check_csv_options(std::span<const Shape> defaults, std::span<const DType> dtypes,
                       std::span<const int64_t> selected, std::string_view delimiter) {
  if (defaults.empty()) throw invalid_argument("record_defaults needs an entry for each column");
  if (delimiter.size() != 1) throw invalid_argument("field_delim should be only 1 char");
  if (!selected.empty() && (selected.size() != defaults.size() || selected.front() < 0 || selected.back() > INT32_MAX ||
                            std::ranges::adjacent_find(selected, std::greater_equal{}) != selected.end())) {
    throw invalid_argument("select_cols must be increasing, non-negative and as long as record_defaults");
  }
  for (const DType dtype : dtypes) {
    if (dtype == DType::kString || kSpelledTypes.contains(dtype)) continue;
    throw DTypeError(fmt::format("A CSV column cannot be {}", to_string(dtype)));
  }
  for (const Shape& fallback : defaults) {
    if (fallback.rank() > 1 || fallback.size() > 1) {
      throw invalid_argument("A default has one element or none, not the shape {}", to_string(fallback));
    }
  }
}

Results<Tensor> decode_csv(const CsvFormat& format, const Tensor& records) {
  return CsvDecoder(format, records.dims()).decode(records);
}

}  // namespace tensormill::ops
