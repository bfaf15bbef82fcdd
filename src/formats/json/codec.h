// Named tensors as JSON, in the forms of TensorFlow Serving's REST API:
//
//   rows      {"instances": [{"a": 1, "b": [2, 3]}, ...]}     {"predictions": [...]}
//   columns   {"inputs": {"a": [1, ...], "b": [[2, 3], ...]}}  {"outputs": {...}}
//
// A lone tensor needs no name. Bytes are {"b64": "..."}, and NaN, Infinity and -Infinity are bare words. Integers are
// exact, and a float is written as the shortest decimal that reads back the same. Bad input is kInvalidArgument, which
// names the tensor and the element, or the line and column. One thread at a time may use a JsonRequest.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace tensormill {

inline constexpr uint64_t kMaxJsonBytes = INT32_MAX;  // Read or written.
inline constexpr int kMaxJsonRank = 32;               // Read.

inline constexpr DTypeSet kJsonTypes = kRealTypes | DTypeSet{DType::kBool, DType::kString};

enum class JsonForm : uint8_t { kRows, kColumns };

class JsonDocument;

// It is read in two steps, since the request itself says which signature gives the types.
class JsonRequest {
 public:
  explicit JsonRequest(std::string_view text);  // Copies the text.
  JsonRequest(JsonRequest&&) noexcept;
  ~JsonRequest();

  JsonForm form() const { return form_; }
  const std::string& signature_name() const { return signature_name_; }  // Empty if there is none.

  // The names of its columns, or of its first row. Empty if it gives one tensor without a name.
  const std::vector<std::string>& names() const { return names_; }

  // A tensor for each of these names. A row may have no other names; other columns are ignored. Call it once.
  std::map<std::string, Tensor> tensors(const std::map<std::string, DType>& dtypes);

 private:
  std::unique_ptr<JsonDocument> document_;
  JsonForm form_ = JsonForm::kColumns;
  std::string signature_name_;
  std::vector<std::string> names_;
};

// A text that is one tensor and nothing else, such as "[[1, 2]]". Errors call it `name`.
Tensor parse_json_tensor(std::string_view text, const std::string& name, DType dtype);

// Rows need one extent on the first axis of every tensor. A string is written as bytes if it is not UTF-8, or if its
// tensor's name ends in "_bytes". No control character is written unescaped.
std::string json_reply(const std::map<std::string, Tensor>& tensors, JsonForm form);

// A classify or regress request: {"context": {"a": 1}, "examples": [{"b": [2.0, 3.0], "c": "text"}, ...]}. The tokens
// decide a feature's type: integers and booleans make int64, other numbers float32, and strings bytes.
struct JsonExamples {
  std::string signature_name;
  Tensor serialized;  // A vector of Examples, each with the context's features before its own.
};

inline constexpr uint64_t kMaxContextBytes = uint64_t{256} << 20;  // In all its copies.

JsonExamples parse_json_examples(std::string_view text);

// {"results": [[["label", score], ...], ...]} from two matrices, one of which may be absent; and {"results": [...]}.
std::string json_classifications(const Tensor& labels, const Tensor& scores);
std::string json_regressions(const Tensor& values);

// A string in quotes, for people to read. If it is not UTF-8, its odd bytes are spelled out.
std::string json_text(std::string_view text);

}  // namespace tensormill
