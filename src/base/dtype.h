// Element types, and sets of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace tensormill {

// The numbers are those of tensorflow.DataType.
enum class DType : uint8_t {
  kInvalid = 0,
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kUInt8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kBFloat16 = 14,
  kUInt16 = 17,
  kComplex128 = 18,
  kFloat16 = 19,
  kResource = 20,
  kVariant = 21,
  kUInt32 = 22,
  kUInt64 = 23,
};

class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (DType dtype : dtypes) bits_ |= 1U << static_cast<int>(dtype);
  }

  constexpr bool contains(DType dtype) const { return ((bits_ >> static_cast<int>(dtype)) & 1) != 0; }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint32_t bits_ = 0;
};

inline constexpr DTypeSet kHalfTypes{DType::kFloat16, DType::kBFloat16};
inline constexpr DTypeSet kFloatTypes = kHalfTypes | DTypeSet{DType::kFloat32, DType::kFloat64};
inline constexpr DTypeSet kComplexTypes{DType::kComplex64, DType::kComplex128};
inline constexpr DTypeSet kIndexTypes{DType::kInt32, DType::kInt64};
inline constexpr DTypeSet kSignedIntegerTypes = kIndexTypes | DTypeSet{DType::kInt8, DType::kInt16};
inline constexpr DTypeSet kUnsignedTypes{DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64};
inline constexpr DTypeSet kIntegerTypes = kSignedIntegerTypes | kUnsignedTypes;
inline constexpr DTypeSet kRealTypes = kFloatTypes | kIntegerTypes;
inline constexpr DTypeSet kNumberTypes = kRealTypes | kComplexTypes;
// Types whose elements are plain bytes.
inline constexpr DTypeSet kPlainTypes = kNumberTypes | DTypeSet{DType::kBool};
inline constexpr DTypeSet kAllTypes = kPlainTypes | DTypeSet{DType::kString, DType::kResource, DType::kVariant};

// The bytes that one element takes in a tensor.
size_t size_of(DType dtype);

// Python's spelling: "float32".
std::string to_string(DType dtype);
std::string to_string(DTypeSet dtypes);
std::optional<DType> dtype_named(std::string_view name);

// Throws for a tensorflow.DataType number that Tensormill lacks.
DType dtype_numbered(int number);

}  // namespace tensormill
