#include <absl/strings/escaping.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "base/dtype_dispatch.h"
#include "formats/json/codec.h"
#include "formats/json/document.h"

namespace tensormill {
namespace {

// Gathers one tensor, either whole or row by row. The first element decides the rank, and the first list at each depth
// the extent.
class TensorReader {
 public:
  TensorReader(JsonDocument& document, std::string name, DType dtype)
      : document_(document), name_(std::move(name)), dtype_(dtype), read_value_(reader_for(dtype)) {
    if (!kJsonTypes.contains(dtype)) throw invalid_argument("JSON cannot hold {} input '{}'", to_string(dtype), name_);
  }

  int64_t reads() const { return reads_; }

  // Reads the whole tensor, or its next row. In place of a value, `value` may be the text of a {"b64": ...}.
  template <typename Source>
  void read(Source& value, JsonForm form) {
    const int depth = form == JsonForm::kRows ? 1 : 0;
    if (depth == 1) {
      if (dims_.empty()) dims_.push_back(0);
      index_[0] = dims_[0]++;
    }
    ++reads_;
    if constexpr (std::is_same_v<Source, JsonValue>) {
      read_value_(*this, value, depth);
    } else {
      read_bytes(value, depth);
    }
  }

  Tensor finish() && {
    Tensor tensor(dtype_, dims_);
    if (dtype_ == DType::kString) std::ranges::move(strings_, tensor.data<std::string>());
    if (plain_bytes_ > 0) std::memcpy(tensor.data(), plain_.data(), plain_bytes_);
    return tensor;
  }

 private:
  using ValueReader = void (*)(TensorReader&, JsonValue&, int depth);

  template <typename T>
  static void read_as(TensorReader& reader, JsonValue& value, int depth) {
    reader.read_value<T>(value, depth);
  }

  static ValueReader reader_for(DType dtype);

  template <typename T>
  void read_value(JsonValue& value, int depth) {
    const std::string_view token = token_of(value);
    if (token.starts_with('[')) return read_list<T>(value, depth);
    if constexpr (std::is_same_v<T, std::string>) {
      if (token.starts_with('{')) return read_bytes(encoded_bytes(value, depth), depth);
      if (!token.starts_with('"')) throw wrong_kind(token, depth);
      strings_.emplace_back(document_.string(value));
    } else {
      T element{};
      check(convert(token, element), token, depth);
      append(element);
    }
    note_element(depth);
  }

  template <typename T>
  bool read_plain(std::string_view token) {
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
      T element{};
      if (!convert_plain(token, element)) return false;
      append(element);
      return true;
    }
    return false;
  }

  template <typename T>
  void append(T element) {
    if (plain_bytes_ == plain_.size()) plain_.resize(std::max(2 * plain_bytes_, 16 * sizeof element));
    std::memcpy(&plain_[plain_bytes_], &element, sizeof element);
    plain_bytes_ += sizeof element;
  }

  void check(Conversion outcome, std::string_view token, int depth) const {
    if (outcome == Conversion::kWrongKind) throw wrong_kind(token, depth);
    if (outcome == Conversion::kOutOfRange) {
      throw invalid_argument("{} does not fit in {}, at {}", excerpt(token), to_string(dtype_), place(depth));
    }
  }

  void read_bytes(std::string_view base64, int depth) {
    if (dtype_ != DType::kString) throw invalid_argument("Expected {}, not bytes, at {}", expected(), place(depth));
    if (!absl::Base64Unescape({base64.data(), base64.size()}, &strings_.emplace_back())) {
      throw invalid_argument("Invalid base64 at {}", place(depth));
    }
    note_element(depth);
  }

  template <typename T>
  void read_list(JsonValue& list, int depth) {
    if (depth == rank_) {
      throw invalid_argument("Ragged lists: expected {}, not a list, at {}", expected(), place(depth));
    }
    if (depth == kMaxJsonRank) throw invalid_argument("Lists nest more than {} deep in input '{}'", depth, name_);
    if (dims_.size() == depth) dims_.push_back(kUnknown);
    int64_t& count = index_[depth] = 0;
    document_.visit_list(list, [&](JsonValue& item) {
      if (depth + 1 != rank_ || !read_plain<T>(token_of(item))) read_value<T>(item, depth + 1);
      ++count;
    });
    if (rank_ == kUnknown) rank_ = depth + 1;
    if (dims_[depth] == kUnknown) dims_[depth] = count;
    if (dims_[depth] != count) {
      throw invalid_argument("Ragged lists: expected {} items, not {}, at {}", dims_[depth], count, place(depth));
    }
  }

  std::string_view encoded_bytes(JsonValue& object, int depth) {
    const std::optional<std::string_view> base64 = document_.base64_in(object);
    if (!base64) throw wrong_kind(token_of(object), depth);
    return *base64;
  }

  void note_element(int depth) {
    if (rank_ == kUnknown) rank_ = depth;
    if (depth != rank_) throw invalid_argument("Ragged lists: expected a list at {}", place(depth));
  }

  std::string expected() const {
    if (dtype_ == DType::kString) return R"(a string or {"b64": "..."})";
    if (dtype_ == DType::kBool) return "true or false";
    return kIntegerTypes.contains(dtype_) ? "an integer" : "a number";
  }

  Error wrong_kind(std::string_view token, int depth) const {
    return invalid_argument("Expected {}, not {}, at {}", expected(), document_.describe(token), place(depth));
  }

  std::string place(int depth) const {
    std::string text = fmt::format("input '{}'", name_);
    for (int axis = 0; axis < depth; ++axis) text += fmt::format("[{}]", index_[axis]);
    return text;
  }

  JsonDocument& document_;
  std::string name_;
  DType dtype_;
  ValueReader read_value_;
  Dims dims_;
  int rank_ = kUnknown;
  int64_t index_[kMaxJsonRank] = {};  // Of the element being read.
  int64_t reads_ = 0;
  std::string plain_;
  size_t plain_bytes_ = 0;  // That are in use.
  std::vector<std::string> strings_;
};

TensorReader::ValueReader TensorReader::reader_for(DType dtype) {
  return dispatch(dtype, []<typename T>(std::type_identity<T>) -> ValueReader {
    return read_as<std::conditional_t<std::is_arithmetic_v<T> || HalfPrecision<T>, T, std::string>>;
  });
}

// Hands each value of a request to the reader of its tensor.
class InputsReader {
 public:
  InputsReader(JsonDocument& document, const std::map<std::string, DType>& dtypes, JsonForm form)
      : document_(document), form_(form) {
    for (const auto& [name, dtype] : dtypes) readers_.try_emplace(name, document, name, dtype);
  }

  std::map<std::string, Tensor> read(JsonValue& body) && {
    if (form_ == JsonForm::kColumns) {
      read_group(body);
    } else {
      if (token_of(body).starts_with('[')) document_.visit_list(body, [&](JsonValue& row) { read_group(row); });
      if (groups_ == 0) throw invalid_argument(R"("instances" must be a list that is not empty)");
    }
    std::map<std::string, Tensor> tensors;
    for (auto& [name, reader] : readers_) tensors.emplace(name, std::move(reader).finish());
    return tensors;
  }

 private:
  // One row of every tensor, or every column.
  void read_group(JsonValue& group) {
    if (const std::string_view token = token_of(group); token.starts_with('{')) {
      document_.visit_object(group, [&](std::string_view key, JsonValue& value) { read_member(key, value); });
    } else if (readers_.size() == 1) {
      readers_.begin()->second.read(group, form_);
    } else {
      throw invalid_argument("Expected an object of the inputs {}, not {}, in {}", names(), document_.describe(token),
                             place());
    }
    for (const auto& [name, reader] : readers_) {
      if (reader.reads() == groups_) throw invalid_argument("Input '{}' is missing from {}", name, place());
      if (reader.reads() > groups_ + 1) throw invalid_argument("Input '{}' is given twice in {}", name, place());
    }
    ++groups_;
  }

  void read_member(std::string_view key, JsonValue& value) {
    if (const auto found = readers_.find(key); found != readers_.end()) {
      found->second.read(value, form_);
    } else if (key == "b64" && readers_.size() == 1 && token_of(value).starts_with('"')) {
      const std::string_view base64 = document_.string(value);
      readers_.begin()->second.read(base64, form_);
    } else if (form_ == JsonForm::kRows) {
      throw invalid_argument("Unknown input '{}' in {}: the inputs are {}", excerpt(key), place(), names());
    }
  }

  std::string place() const { return form_ == JsonForm::kRows ? fmt::format("instance {}", groups_) : R"("inputs")"; }

  std::string names() const {
    std::string text;
    for (const auto& [name, reader] : readers_) text += fmt::format("{}'{}'", text.empty() ? "" : ", ", name);
    return "[" + text + "]";
  }

  JsonDocument& document_;
  JsonForm form_;
  std::map<std::string, TensorReader, std::less<>> readers_;
  int64_t groups_ = 0;
};

bool is_body(std::string_view key) { return key == "instances" || key == "inputs"; }

std::vector<std::string> names_in(JsonDocument& document, JsonValue& body, JsonForm form) {
  std::vector<std::string> names;
  const auto read_group = [&](JsonValue& group) {
    if (!token_of(group).starts_with('{')) return;
    document.visit_object(group, [&](std::string_view key, JsonValue& value) {
      if (key != "b64" || !token_of(value).starts_with('"')) names.emplace_back(key);
    });
  };
  if (form == JsonForm::kColumns) {
    read_group(body);
  } else if (token_of(body).starts_with('[')) {
    int64_t rows = 0;
    document.visit_list(body, [&](JsonValue& row) {
      if (rows++ == 0) read_group(row);
    });
  }
  return names;
}

}  // namespace

JsonRequest::JsonRequest(std::string_view text) : document_(std::make_unique<JsonDocument>(text)) {
  int bodies = 0;
  const auto read_member = [&](std::string_view key, JsonValue& value) {
    if (is_body(key)) {
      form_ = key == "inputs" ? JsonForm::kColumns : JsonForm::kRows;
      names_ = names_in(*document_, value, form_);
      ++bodies;
    } else if (key == "signature_name") {
      signature_name_ = document_->signature_name(value);
    }
  };
  document_->visit_root([&](JsonValue& root) {
    if (token_of(root).starts_with('{')) document_->visit_object(root, read_member);
  });
  if (bodies != 1) throw invalid_argument(R"(The JSON must be an object with either "instances" or "inputs")");
}

JsonRequest::JsonRequest(JsonRequest&&) noexcept = default;
JsonRequest::~JsonRequest() = default;

std::map<std::string, Tensor> JsonRequest::tensors(const std::map<std::string, DType>& dtypes) {
  const std::unique_ptr<JsonDocument> document = std::move(document_);  // simdjson cannot rewind after an error.
  if (!document) throw failed_precondition("The tensors of this JSON request have already been read");
  std::map<std::string, Tensor> tensors;
  document->visit_root([&](JsonValue& root) {
    document->visit_object(root, [&](std::string_view key, JsonValue& value) {
      if (is_body(key)) tensors = InputsReader(*document, dtypes, form_).read(value);
    });
  });
  return tensors;
}

Tensor parse_json_tensor(std::string_view text, const std::string& name, DType dtype) {
  JsonDocument document(text);
  TensorReader reader(document, name, dtype);
  document.visit_root([&](JsonValue& root) { reader.read(root, JsonForm::kColumns); });
  return std::move(reader).finish();
}

}  // namespace tensormill
