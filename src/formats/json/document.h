// JSON text as tokens, for the readers of this folder. One thread at a time may use a document.
//
// simdjson finds the tokens. The numbers are converted here, each straight to its tensor's type, since simdjson knows
// no NaN and would round a float32 twice.
#pragma once

#include <absl/strings/ascii.h>
#include <absl/strings/charconv.h>
#include <absl/strings/escaping.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/dtype_dispatch.h"
#include "formats/json/codec.h"

namespace tensormill {

using JsonValue = simdjson::ondemand::value;

// Text from the document, as an error may show it.
inline std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 100;
  return text.size() <= kLongest ? absl::Utf8SafeCHexEscape({text.data(), text.size()})
                                 : absl::CHexEscape({text.data(), kLongest}) + "...";
}

// A whole scalar, or the bracket that opens a list or an object.
inline std::string_view token_of(JsonValue& value) {
  std::string_view token = value.raw_json_token();
  while (!token.empty() && absl::ascii_isspace(token.back())) token.remove_suffix(1);
  return token;
}

// The text is kept inside a list of its own, since simdjson treats a scalar at the top as a case apart.
class JsonDocument {
 public:
  explicit JsonDocument(std::string_view text) {
    if (text.size() > kMaxJsonBytes) throw invalid_argument("The JSON is larger than {} bytes", kMaxJsonBytes);
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    if (std::ranges::all_of(text, absl::ascii_isspace)) throw invalid_argument("The JSON is empty");
    buffer_.reserve(text.size() + 2 + simdjson::SIMDJSON_PADDING);
    buffer_.append("[").append(text).append("]").append(simdjson::SIMDJSON_PADDING, '\0');
    text_ = std::string_view(buffer_).substr(1, text.size());

    const simdjson::error_code error = parser_.iterate(buffer_.data(), text.size() + 2, buffer_.size()).get(document_);
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    if (error == simdjson::UTF8_ERROR || (error != simdjson::SUCCESS && text.find('\0') != text.npos)) {
      throw invalid_argument("The JSON is not UTF-8 text");
    }
    if (error != simdjson::SUCCESS) throw invalid_argument("Invalid JSON: {}", simdjson::error_message(error));
  }

  template <typename Visit>
  void visit_root(Visit visit) {
    document_.rewind();
    bool has_root = false;
    for (auto element : must(document_.get_array())) {
      JsonValue value = must(element);
      if (std::exchange(has_root, true)) throw invalid_at(value.raw_json_token().data());
      visit(value);
    }
    if (!is_at_end()) throw invalid_here();
  }

  template <typename Visit>
  void visit_list(JsonValue& list, Visit visit) {
    for (auto element : must(list.get_array())) {
      JsonValue value = must(element);
      visit(value);
    }
    if (is_at_end()) throw invalid_here();  // The list took the outermost bracket for its own.
  }

  // What `visit` leaves unread is skipped, however deep it is.
  template <typename Visit>
  void visit_object(JsonValue& object, Visit visit) {
    for (auto member : must(object.get_object())) {
      simdjson::ondemand::field field = must(member);
      visit(must(field.unescaped_key()), field.value());
    }
  }

  std::string_view string(JsonValue& value) { return must(value.get_string()); }

  // The text of a {"b64": "..."}, or nothing for any other object.
  std::optional<std::string_view> base64_in(JsonValue& object) {
    std::optional<std::string_view> base64;
    int members = 0;
    visit_object(object, [&](std::string_view key, JsonValue& value) {
      if (++members == 1 && key == "b64" && token_of(value).starts_with('"')) base64 = string(value);
    });
    return members == 1 ? base64 : std::nullopt;
  }

  std::string_view signature_name(JsonValue& value) {
    if (!token_of(value).starts_with('"')) throw invalid_argument(R"("signature_name" must be a string)");
    return string(value);
  }

  // What an error calls a value. Throws if the token starts none.
  std::string describe(std::string_view token) const {
    if (token.data() >= text_.data() + text_.size() || token.find_first_of("]},:") == 0) throw invalid_at(token.data());
    if (token.starts_with('"')) return "a string";
    if (token.starts_with('[')) return "a list";
    return token.starts_with('{') ? "an object" : excerpt(token);
  }

 private:
  template <typename T>
  T must(simdjson::simdjson_result<T> result) {
    if (result.error() != simdjson::SUCCESS) throw invalid_here();
    return std::move(result).value_unsafe();
  }

  bool is_at_end() { return document_.current_location().error() != simdjson::SUCCESS; }

  Error invalid_here() {
    const char* place = nullptr;
    return invalid_at(document_.current_location().get(place) == simdjson::SUCCESS ? place : &buffer_.back());
  }

  Error invalid_at(const char* place) const {
    const std::string_view before = text_.substr(0, std::max(place, text_.data()) - text_.data());
    if (before.size() == text_.size()) return invalid_argument("Invalid JSON at its end: is it cut short?");
    const size_t column = before.size() - before.rfind('\n');  // npos counts as -1.
    return invalid_argument("Invalid JSON near line {}, column {}", std::ranges::count(before, '\n') + 1, column);
  }

  std::string buffer_;
  std::string_view text_;
  simdjson::ondemand::parser parser_;
  simdjson::ondemand::document document_;
};

enum class Conversion : uint8_t { kDone, kWrongKind, kOutOfRange };

// std::from_chars also takes what JSON forbids, such as "01", ".5", "1." and "inf".
inline bool may_be_number(std::string_view token) {
  if (token.starts_with('-')) token.remove_prefix(1);
  if (token.empty() || !absl::ascii_isdigit(token.front()) || !absl::ascii_isdigit(token.back())) return false;
  if (token.size() > 1 && token[0] == '0' && absl::ascii_isdigit(token[1])) return false;
  const auto point = std::ranges::find(token, '.');
  return point == token.end() || absl::ascii_isdigit(point[1]);
}

template <int kSign>
inline constexpr std::array<double, 19> kPowersOfTen = [] {
  std::array<double, 19> powers{};
  double power = 1;
  for (double& each : powers) {
    each = kSign > 0 ? power : 1 / power;
    power *= 10;
  }
  return powers;
}();

// Most numbers have at most 19 digits and no exponent, and convert in one pass. Says whether this one did.
template <typename T>
[[gnu::always_inline]] inline bool convert_plain(std::string_view token, T& value) {
  const bool is_negative = token.starts_with('-');
  const char* const first = token.data() + is_negative;
  const char* const end = token.data() + token.size();
  const char* next = first;
  uint64_t digits = 0;
  const auto read_digits = [&] {
    const char* const start = next;
    for (; next != end && absl::ascii_isdigit(*next); ++next) digits = 10 * digits + (*next - '0');
    return next - start;
  };
  const int64_t whole = read_digits();
  if (whole == 0 || (whole > 1 && *first == '0')) return false;
  if constexpr (std::is_integral_v<T>) {
    const auto number = static_cast<int64_t>(is_negative ? -digits : digits);
    value = static_cast<T>(number);
    return next == end && whole < 19 && std::in_range<T>(number);
  } else {
    int64_t fraction = 0;
    if (next != end && (*next++ != '.' || (fraction = read_digits()) == 0)) return false;
    if (next != end || whole + fraction > 19 || digits > INT64_MAX) return false;
    const auto scaled = static_cast<double>(static_cast<int64_t>(digits));
    const double wide =
        std::is_same_v<T, double> ? scaled / kPowersOfTen<1>[fraction] : scaled * kPowersOfTen<-1>[fraction];
    value = static_cast<T>(is_negative ? -wide : wide);
    if constexpr (std::is_same_v<T, double>) return digits <= uint64_t{1} << 53;  // Then it was rounded once.
    // `wide` is off by three of its last places at most. So it rounds as the decimal would, unless it is near a tie.
    constexpr uint64_t kTie = uint64_t{1} << 28;
    return (std::bit_cast<uint64_t>(wide) + 4 - kTie) % (2 * kTie) > 8;
  }
}

inline Conversion convert(std::string_view token, bool& value) {
  value = token == "true";
  return value || token == "false" ? Conversion::kDone : Conversion::kWrongKind;
}

template <typename T>
  requires std::is_arithmetic_v<T>
Conversion convert(std::string_view token, T& value) {
  if (!may_be_number(token)) {
    const bool is_word = token == "NaN" || token == "Infinity" || token == "-Infinity";
    if (!is_word || std::is_integral_v<T>) return Conversion::kWrongKind;
  }
  const bool must_be_zero = std::is_unsigned_v<T> && token.starts_with('-');
  const char* end = token.data() + token.size();
  const auto [stop, error] = std::from_chars(token.data() + must_be_zero, end, value);
  if (stop != end) return Conversion::kWrongKind;
  if (error == std::errc()) return must_be_zero && value != 0 ? Conversion::kOutOfRange : Conversion::kDone;
  if constexpr (std::is_floating_point_v<T>) {
    absl::from_chars(token.data(), end, value);  // Unlike the standard's, it tells too small from too large.
    if (value == 0) return Conversion::kDone;
  }
  return Conversion::kOutOfRange;
}

template <HalfPrecision T>
Conversion convert(std::string_view token, T& value) {
  float wide = 0;
  const Conversion outcome = convert(token, wide);
  value = T(wide);
  return std::isfinite(wide) && std::isinf(static_cast<float>(value)) ? Conversion::kOutOfRange : outcome;
}

}  // namespace tensormill
