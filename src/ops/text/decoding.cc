// Numbers out of text and bytes.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <cstring>

#include "ops/text/elements.h"

namespace tensormill::ops {

bool parse_number(std::string_view text, const Tensor& into, int64_t index) {
  const absl::string_view digits(text.data(), text.size());
  switch (into.dtype()) {
    case DType::kFloat32: return absl::SimpleAtof(digits, into.data<float>() + index);
    case DType::kFloat64: return absl::SimpleAtod(digits, into.data<double>() + index);
    case DType::kInt32: return absl::SimpleAtoi(digits, into.data<int32_t>() + index);
    case DType::kInt64: return absl::SimpleAtoi(digits, into.data<int64_t>() + index);
    default: return false;
  }
}

namespace {

constexpr DTypeSet kSpelledTypes = kIndexTypes | DTypeSet{DType::kFloat32, DType::kFloat64};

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
  explicit CsvDecoder(const KernelContext& op)
      : defaults_(op.inputs().subspan(1)),
        selected_(op.attr<Dims>("select_cols")),
        missing_(op.attr<std::string>("na_value")),
        delimiter_(op.attr<std::string>("field_delim").front()),
        has_quotes_(op.attr<bool>("use_quote_delim")) {
    columns_.reserve(defaults_.size());
    for (const Tensor& fallback : defaults_) columns_.emplace_back(Tensor(fallback.dtype(), op.input(0).dims()));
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
    Cells cells(record, delimiter_, has_quotes_);
    size_t stored = 0;
    int64_t column = 0;
    for (; cells.has_more() && (selected_.empty() || stored < selected_.size()); ++column) {
      try {
        const std::string_view cell = cells.next();
        if (selected_.empty() ? stored < columns_.size() : selected_[stored] == column) store(cell, stored++, row);
      } catch (const Error& error) {
        throw invalid_argument("{}: column {} (counting from 1)", error.what(), column + 1);
      }
    }
    const int64_t expected = selected_.empty() ? std::ssize(columns_) : selected_.back() + 1;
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
    if (cell.empty() || cell == missing_) {
      if (defaults_[output].size() == 0) throw invalid_argument("A field is required but missing");
      copy_elements(defaults_[output], 0, column, row, 1);
    } else if (is_text) {
      column.data<std::string>()[row] = cell;
    } else if (!parse_number(cell, column, row)) {
      throw invalid_argument("{} is not a valid {}", excerpt(cell), to_string(column.dtype()));
    }
  }

  std::string delimiter_hint(std::string_view record) const {
    for (const char other : {',', ';', '\t', '|'}) {
      if (other == delimiter_ || columns_.size() < 2 || std::ranges::count(record, other) + 1 != std::ssize(columns_))
        continue;
      return fmt::format(". Did you mean field_delim={}?", excerpt({&other, 1}));
    }
    return "";
  }

  std::span<const Tensor> defaults_;
  const Dims& selected_;
  std::string_view missing_;
  char delimiter_;
  bool has_quotes_;
  Results<Tensor> columns_;
};

Results<Shape> csv_shapes(const Inference& op) {
  const auto& selected = op.attr<Dims>("select_cols");
  const std::span<const Shape> defaults = op.inputs().subspan(1);
  if (defaults.empty()) throw invalid_argument("record_defaults needs an entry for each column");
  if (op.attr<std::string>("field_delim").size() != 1) throw invalid_argument("field_delim should be only 1 char");
  if (!selected.empty() && (selected.size() != defaults.size() || selected.front() < 0 || selected.back() > INT32_MAX ||
                            std::ranges::adjacent_find(selected, std::greater_equal{}) != selected.end())) {
    throw invalid_argument("select_cols must be increasing, non-negative and as long as record_defaults");
  }
  for (const DType dtype : op.attr<std::vector<DType>>("OUT_TYPE")) {
    if (dtype == DType::kString || kSpelledTypes.contains(dtype)) continue;
    throw DTypeError(fmt::format("A CSV column cannot be {}", to_string(dtype)));
  }
  Results<Shape> results;
  for (const Shape& fallback : defaults) {
    if (fallback.rank() > 1 || fallback.size() > 1) {
      throw invalid_argument("A default has one element or none, not the shape {}", to_string(fallback));
    }
    results.push_back(op.input(0));
  }
  return results;
}

Tensor decode_raw(KernelContext& op) {
  const std::span<const std::string> strings = strings_of(op.input(0));
  const DType dtype = op.attr<DType>("out_type");
  const size_t length = strings.empty() ? 0 : strings.front().size();
  if (length % size_of(dtype) != 0) {
    throw invalid_argument("Input to DecodeRaw has length {} that is not a multiple of {}, the size of {}", length,
                           size_of(dtype), to_string(dtype));
  }
  Dims dims = op.input(0).dims();
  dims.push_back(static_cast<int64_t>(length / size_of(dtype)));
  const Tensor result(dtype, dims);
  parallel_ranges(std::ssize(strings), kLeastStringsOfTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (strings[i].size() != length) {
        throw invalid_argument("DecodeRaw needs strings of one size, but element {} has {} bytes and the first has {}",
                               i, strings[i].size(), length);
      }
      strings[i].copy(result.data<char>() + i * length, length);
    }
  });
  if (dtype == DType::kBool) {
    for (uint8_t& byte : result.elements<uint8_t>()) byte = byte != 0 ? 1 : 0;
  } else if (!op.attr<bool>("little_endian")) {
    const size_t width = size_of(dtype) / (kComplexTypes.contains(dtype) ? 2 : 1);
    for (size_t i = 0; i < result.bytes(); i += width) std::ranges::reverse(std::span(result.data<char>() + i, width));
  }
  return result;
}

Tensor string_to_number(KernelContext& op) {
  const Tensor result(op.attr<DType>("out_type"), op.input(0).dims());
  parallel_ranges(result.size(), kLeastStringsOfTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const std::string& text = strings_of(op.input(0))[i];
      if (!parse_number(text, result, i)) {
        throw invalid_argument("Could not correctly convert string {} to {}", excerpt(text), to_string(result.dtype()));
      }
    }
  });
  return result;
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
      .kernel([](KernelContext& op) { return CsvDecoder(op).decode(op.input(0)); })
      .no_gradient();

  registry.op("DecodeRaw")
      .input("bytes: string")
      .output("output: out_type")
      .attr("out_type", kPlainTypes)
      .attr("little_endian: bool", true)
      .shape([](const Inference& op) {
        Dims dims = op.input(0).dims();
        dims.push_back(kUnknown);
        return op.input(0).has_rank() ? Shape(dims) : Shape();
      })
      .kernel(decode_raw)
      .no_gradient();

  registry.op("StringToNumber")
      .input("string_tensor: string")
      .output("output: out_type")
      .attr("out_type", kSpelledTypes, DType::kFloat32)
      .shape(same_as_input)
      .kernel(string_to_number)
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
