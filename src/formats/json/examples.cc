#include <absl/strings/escaping.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "formats/json/codec.h"
#include "formats/json/document.h"
#include "formats/little_endian.h"

namespace tensormill {
namespace {

void append_varint(uint64_t value, std::string& out) {
  uint8_t bytes[10];
  out.append(bytes, google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, bytes));
}

// A field of a protocol buffer that holds a string, a message or packed numbers.
std::string field(int number, std::string_view bytes) {
  std::string out(1, static_cast<char>(number << 3 | 2));
  append_varint(bytes.size(), out);
  out += bytes;
  return out;
}

// Makes one serialized Feature.
class FeatureReader {
 public:
  FeatureReader(JsonDocument& document, std::string_view name, std::string_view place)
      : document_(document), name_(name), place_(place) {}

  std::string read(JsonValue& feature) && {
    if (token_of(feature).starts_with('[')) {
      document_.visit_list(feature, [&](JsonValue& item) { read_item(item); });
    } else {
      read_item(feature);
    }
    if (!kind_) return "";
    return field(*kind_, kind_ == kBytes ? items_ : field(1, items_));
  }

 private:
  enum Kind : uint8_t { kBytes = 1, kFloats = 2, kIntegers = 3 };  // The numbers of a Feature's fields.

  void read_item(JsonValue& item) {
    const std::string_view token = token_of(item);
    if (token.starts_with('"')) return add_bytes(document_.string(item));
    if (token.starts_with('{')) {
      const std::optional<std::string_view> base64 = document_.base64_in(item);
      if (!base64) throw wrong_kind(token);
      std::string bytes;
      if (!absl::Base64Unescape({base64->data(), base64->size()}, &bytes)) throw failure("Invalid base64");
      return add_bytes(bytes);
    }
    if (bool truth = false; convert(token, truth) == Conversion::kDone) return add_integer(truth);
    if (int64_t integer = 0; converts(token, integer, "int64")) return add_integer(integer);
    float real = 0;
    if (!converts(token, real, "float32")) throw wrong_kind(token);
    items_of(kFloats) += bytes_of(real);
  }

  template <typename T>
  bool converts(std::string_view token, T& number, std::string_view type) const {
    const Conversion outcome = convert(token, number);
    if (outcome == Conversion::kOutOfRange) throw failure(fmt::format("{} does not fit in {}", excerpt(token), type));
    return outcome == Conversion::kDone;
  }

  void add_bytes(std::string_view bytes) { items_of(kBytes) += field(1, bytes); }
  void add_integer(int64_t integer) { append_varint(integer, items_of(kIntegers)); }

  std::string& items_of(Kind kind) {
    constexpr std::string_view kNames[] = {"", "strings", "floats", "integers"};
    if (kind_ && kind_ != kind) throw failure(fmt::format("A list mixes {} and {}", kNames[*kind_], kNames[kind]));
    kind_ = kind;
    return items_;
  }

  Error wrong_kind(std::string_view token) const {
    return failure(
        fmt::format(R"(Expected a number, a string or {{"b64": "..."}}, not {})", document_.describe(token)));
  }

  Error failure(std::string_view cause) const {
    return invalid_argument("{}, in feature '{}' of {}", cause, excerpt(name_), place_);
  }

  JsonDocument& document_;
  std::string_view name_;
  std::string_view place_;
  std::optional<Kind> kind_;
  std::string items_;
};

std::string read_example(JsonDocument& document, JsonValue& example, std::string_view place) {
  if (const std::string_view token = token_of(example); !token.starts_with('{')) {
    throw invalid_argument("Expected an object of features, not {}, for {}", document.describe(token), place);
  }
  std::string entries;
  document.visit_object(example, [&](std::string_view name, JsonValue& feature) {
    entries += field(1, field(1, name) + field(2, FeatureReader(document, name, place).read(feature)));
  });
  return field(1, entries);
}

}  // namespace

JsonExamples parse_json_examples(std::string_view text) {
  JsonDocument document(text);
  JsonExamples request;
  std::string context;
  std::vector<std::string> examples;
  const auto read_member = [&](std::string_view key, JsonValue& value) {
    if (key == "signature_name") {
      request.signature_name = document.signature_name(value);
    } else if (key == "context") {
      context = read_example(document, value, "the context");
    } else if (key == "examples" && token_of(value).starts_with('[')) {
      if (!examples.empty()) throw invalid_argument(R"("examples" is given twice)");
      document.visit_list(value, [&](JsonValue& example) {
        examples.push_back(read_example(document, example, fmt::format("example {}", examples.size())));
      });
    }
  };
  document.visit_root([&](JsonValue& root) {
    if (token_of(root).starts_with('{')) document.visit_object(root, read_member);
  });
  if (examples.empty())
    throw invalid_argument(R"(The JSON must be an object whose "examples" is a list that is not empty)");
  if (context.size() * examples.size() > kMaxContextBytes) {
    throw invalid_argument("A copy of the context for each example would take more than {} bytes", kMaxContextBytes);
  }
  request.serialized = Tensor(DType::kString, {std::ssize(examples)});
  std::ranges::transform(examples, request.serialized.data<std::string>(),
                         [&](std::string& example) { return context + std::move(example); });
  return request;
}

}  // namespace tensormill
