#include <absl/strings/escaping.h>
#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <vector>

#include "base/dtype_dispatch.h"
#include "formats/json/codec.h"

namespace tensormill {
namespace {

constexpr size_t kLongestNumber = 32;

// `text` is UTF-8. Beyond what JSON asks, DEL and the C1 controls are escaped, since a terminal may act on them.
void write_text(std::string_view text, std::string& out) {
  out += '"';
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte == 0xc2 && i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) < 0xa0) {
      out += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    } else if (const size_t known = std::string_view("\"\\\n\r\t").find(text[i]); known != text.npos) {
      out += {'\\', "\"\\nrt"[known]};
    } else if (byte < 0x20 || byte == 0x7f) {
      out += fmt::format("\\u{:04x}", byte);
    } else {
      out += text[i];
    }
  }
  out += '"';
}

void write_bytes(const std::string& bytes, std::string& out) {
  out.append(R"({"b64":")").append(absl::Base64Escape(bytes)).append(R"("})");
}

void write_element(const std::string& value, std::string& out) {
  simdjson::validate_utf8(value) ? write_text(value, out) : write_bytes(value, out);
}

void write_element(bool value, std::string& out) { out += value ? "true" : "false"; }

template <typename T>
  requires std::is_arithmetic_v<T>
void write_element(T value, std::string& out) {
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
    return;
  }
  char digits[kLongestNumber];
  const std::string_view text(digits, std::to_chars(digits, std::end(digits), value).ptr);
  out += text;
  // Without it, a reader would take the number for an integer.
  if (std::is_floating_point_v<T> && std::ranges::none_of(text, [](char c) { return c == '.' || c == 'e'; })) {
    out += ".0";
  }
}

// The standard library prints no 16-bit floats, so this finds the fewest digits by trial.
template <HalfPrecision T>
void write_element(T value, std::string& out) {
  const auto exact = static_cast<float>(value);
  float rounded = exact;
  for (int precision = 1; std::isfinite(exact); ++precision) {
    char digits[kLongestNumber];
    const char* end = std::to_chars(digits, std::end(digits), exact, std::chars_format::general, precision).ptr;
    std::from_chars(digits, end, rounded);
    if (T(rounded).bits == value.bits) break;
  }
  write_element(rounded, out);
}

using ElementWriter = void (*)(const Tensor& tensor, int64_t index, std::string& out);

ElementWriter element_writer(std::string_view name, DType dtype) {
  if (!kJsonTypes.contains(dtype)) throw invalid_argument("JSON cannot hold {} output '{}'", to_string(dtype), name);
  if (dtype == DType::kString && name.ends_with("_bytes")) {
    return [](const Tensor& tensor, int64_t i, std::string& out) { write_bytes(tensor.data<std::string>()[i], out); };
  }
  return dispatch(dtype, []<typename T>(std::type_identity<T>) -> ElementWriter {
    if constexpr (!Complex<T> && !std::is_same_v<T, Handle>) {
      return [](const Tensor& tensor, int64_t i, std::string& out) { write_element(tensor.data<T>()[i], out); };
    }
    return nullptr;
  });
}

// Writes a tensor from its first element to its last, whole or row by row.
class TensorWriter {
 public:
  TensorWriter(const std::string& name, const Tensor& tensor)
      : name_(name), tensor_(tensor), write_element_(element_writer(name, tensor.dtype())) {
    // A tensor without elements may still have billions of empty lists.
    double items = 1;
    for (const int64_t extent : tensor.dims()) require_room(2 * (items *= static_cast<double>(extent)));
  }

  const std::string& name() const { return name_; }

  void write_next(int axis, std::string& out) {
    require_room(static_cast<double>(out.size()));
    if (axis == tensor_.rank()) return write_element_(tensor_, next_++, out);
    out += '[';
    for (int64_t i = 0; i < tensor_.dims()[axis]; ++i) {
      if (i > 0) out += ',';
      write_next(axis + 1, out);
    }
    out += ']';
  }

 private:
  void require_room(double bytes) const {
    if (bytes <= kMaxJsonBytes) return;
    throw resource_exhausted("Output '{}' makes the JSON larger than {} bytes", name_, kMaxJsonBytes);
  }

  const std::string& name_;
  const Tensor& tensor_;
  ElementWriter write_element_;
  int64_t next_ = 0;
};

// The next row of every tensor, or with axis 0 all of each.
void write_group(std::vector<TensorWriter>& writers, int axis, std::string& out) {
  if (writers.size() == 1) return writers.front().write_next(axis, out);
  out += '{';
  for (TensorWriter& writer : writers) {
    if (&writer != writers.data()) out += ',';
    write_text(writer.name(), out);
    out += ':';
    writer.write_next(axis, out);
  }
  out += '}';
}

int64_t row_count(const std::map<std::string, Tensor>& tensors) {
  if (tensors.empty()) return 0;
  const auto& [first_name, first] = *tensors.begin();
  constexpr std::string_view kAdvice = R"(Use "inputs" in place of "instances")";
  for (const auto& [name, tensor] : tensors) {
    if (tensor.rank() == 0) throw invalid_argument("Output '{}' is a scalar, which has no rows. {}", name, kAdvice);
    if (tensor.dims()[0] != first.dims()[0]) {
      throw invalid_argument("Output '{}' has {} rows, but '{}' has {}. {}", name, tensor.dims()[0], first_name,
                             first.dims()[0], kAdvice);
    }
  }
  return first.dims()[0];
}

}  // namespace

std::string json_reply(const std::map<std::string, Tensor>& tensors, JsonForm form) {
  std::vector<TensorWriter> writers;
  for (const auto& [name, tensor] : tensors) writers.emplace_back(name, tensor);
  std::string out = form == JsonForm::kRows ? R"({"predictions":[)" : R"({"outputs":)";
  if (form == JsonForm::kRows) {
    for (int64_t row = 0, rows = row_count(tensors); row < rows; ++row) {
      if (row > 0) out += ',';
      write_group(writers, 1, out);
    }
    out += ']';
  } else {
    write_group(writers, 0, out);
  }
  out += '}';
  return out;
}

std::string json_classifications(const Tensor& labels, const Tensor& scores) {
  const Dims& dims = (labels ? labels : scores).dims();
  std::string out = R"({"results":[)";
  for (int64_t row = 0, next = 0; row < dims[0]; ++row) {
    out += row > 0 ? ",[" : "[";
    for (int64_t column = 0; column < dims[1]; ++column, ++next) {
      out += column > 0 ? ",[" : "[";
      labels ? write_element(labels.data<std::string>()[next], out) : write_text("", out);
      out += ',';
      write_element(scores ? scores.data<float>()[next] : 0.0F, out);
      out += ']';
    }
    out += ']';
  }
  out += "]}";
  return out;
}

std::string json_regressions(const Tensor& values) {
  const std::string name = "outputs";
  std::string out = R"({"results":)";
  TensorWriter(name, values).write_next(0, out);
  out += '}';
  return out;
}

std::string json_text(std::string_view text) {
  std::string out;
  if (simdjson::validate_utf8(text)) {
    write_text(text, out);
  } else {
    write_text(absl::CHexEscape({text.data(), text.size()}), out);
  }
  return out;
}

}  // namespace tensormill
