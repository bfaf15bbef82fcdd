// From a dtype to the C++ type of its elements.
#pragma once

#include <complex>
#include <memory>
#include <string>
#include <type_traits>

#include "base/dtype.h"
#include "base/error.h"
#include "base/float16.h"
#include "base/tensor.h"

namespace tensormill {

// Calls `visit(std::type_identity<T>{})` with the element type of `dtype`.
template <typename Visitor>
decltype(auto) dispatch(DType dtype, Visitor&& visit) {
  switch (dtype) {
    case DType::kBool: return visit(std::type_identity<bool>{});
    case DType::kInt8: return visit(std::type_identity<int8_t>{});
    case DType::kInt16: return visit(std::type_identity<int16_t>{});
    case DType::kInt32: return visit(std::type_identity<int32_t>{});
    case DType::kInt64: return visit(std::type_identity<int64_t>{});
    case DType::kUInt8: return visit(std::type_identity<uint8_t>{});
    case DType::kUInt16: return visit(std::type_identity<uint16_t>{});
    case DType::kUInt32: return visit(std::type_identity<uint32_t>{});
    case DType::kUInt64: return visit(std::type_identity<uint64_t>{});
    case DType::kFloat16: return visit(std::type_identity<Half>{});
    case DType::kBFloat16: return visit(std::type_identity<BFloat16>{});
    case DType::kFloat32: return visit(std::type_identity<float>{});
    case DType::kFloat64: return visit(std::type_identity<double>{});
    case DType::kComplex64: return visit(std::type_identity<std::complex<float>>{});
    case DType::kComplex128: return visit(std::type_identity<std::complex<double>>{});
    case DType::kString: return visit(std::type_identity<std::string>{});
    case DType::kResource:
    case DType::kVariant: return visit(std::type_identity<Handle>{});
    case DType::kInvalid: break;
  }
  throw internal_error("A tensor has no dtype");
}

template <typename T>
concept HalfPrecision = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

template <typename T>
concept Complex = std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

}  // namespace tensormill
