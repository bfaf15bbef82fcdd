// The attributes of a node: TensorFlow's AttrValue, by name.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/tensor.h"

namespace tensormill {

struct Function;

class Attr {
 public:
  using Variant = std::variant<int64_t, float, bool, std::string, DType, Shape, Tensor, const Function*, Dims,
                               std::vector<float>, std::vector<std::string>, std::vector<DType>, std::vector<Shape>>;

  // In the order of Variant.
  enum class Kind : uint8_t {
    kInt,
    kFloat,
    kBool,
    kString,
    kType,
    kShape,
    kTensor,
    kFunction,
    kInts,
    kFloats,
    kStrings,
    kTypes,
    kShapes,
  };

  template <typename T>
    requires std::constructible_from<Variant, T>
  Attr(T value) : value_(std::make_shared<const Variant>(std::move(value))) {}
  Attr(double value) : Attr(static_cast<float>(value)) {}

  Kind kind() const { return static_cast<Kind>(value_->index()); }
  const Variant& variant() const { return *value_; }

  template <typename T>
  const T& as() const {
    return std::get<T>(*value_);
  }

 private:
  std::shared_ptr<const Variant> value_;
};

using Attrs = std::map<std::string, Attr, std::less<>>;

// TensorFlow's spelling: "list(int)".
std::string_view name_of(Attr::Kind kind);

std::string to_string(const Attr& attr);

}  // namespace tensormill
