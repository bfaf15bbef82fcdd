#include "base/dtype.h"

#include <utility>

#include "base/dtype_dispatch.h"

namespace tensormill {
namespace {

constexpr std::pair<DType, std::string_view> kNames[] = {
    {DType::kBool, "bool"},       {DType::kInt8, "int8"},           {DType::kInt16, "int16"},
    {DType::kInt32, "int32"},     {DType::kInt64, "int64"},         {DType::kUInt8, "uint8"},
    {DType::kUInt16, "uint16"},   {DType::kUInt32, "uint32"},       {DType::kUInt64, "uint64"},
    {DType::kFloat16, "float16"}, {DType::kBFloat16, "bfloat16"},   {DType::kFloat32, "float32"},
    {DType::kFloat64, "float64"}, {DType::kComplex64, "complex64"}, {DType::kComplex128, "complex128"},
    {DType::kString, "string"},   {DType::kResource, "resource"},   {DType::kVariant, "variant"},
};

}  // namespace

size_t size_of(DType dtype) {
  return dispatch(dtype, []<typename T>(std::type_identity<T>) { return sizeof(T); });
}

std::string to_string(DType dtype) {
  for (const auto& [candidate, name] : kNames) {
    if (candidate == dtype) return std::string(name);
  }
  return "invalid";
}

std::string to_string(DTypeSet dtypes) {
  std::string text;
  for (const auto& [dtype, name] : kNames) {
    if (dtypes.contains(dtype)) text.append(text.empty() ? "" : ", ").append(name);
  }
  return text;
}

std::optional<DType> dtype_named(std::string_view name) {
  for (const auto& [dtype, candidate] : kNames) {
    if (candidate == name) return dtype;
  }
  return std::nullopt;
}

DType dtype_numbered(int number) {
  for (const auto& [dtype, name] : kNames) {
    if (static_cast<int>(dtype) == number) return dtype;
  }
  throw unimplemented("Data type number {} is not supported", number);
}

}  // namespace tensormill
