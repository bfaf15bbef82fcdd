#include "compiler/sample_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

namespace tensormill {

using ir::Fn;

Tensor random_integers(DType dtype, int64_t size, int low, int high) {
  std::mt19937 random(size + 31 * high);
  const Tensor values(DType::kInt64, {size});
  for (int64_t& value : values.elements<int64_t>()) value = low + static_cast<int>(random() % (high - low + 1));
  return ir::apply(Fn::kCast, dtype, std::array{values});
}

Tensor extreme_values(DType dtype) {
  if (kFloatTypes.contains(dtype)) {
    std::vector<double> values{std::numeric_limits<double>::quiet_NaN()};
    for (const double x :
         {0.0,   5e-324, 1e-42, 1e-30, 1e-8,    0.3,    0.5,          1.0,    1.00390625, 1.5,  2.5,   3.0,
          300.7, 88.5,   100.0, 709.0, 65520.0, 0x1p31, 0x1p31 + 300, 0x1p63, 0x1p64,     3e38, 1e308, HUGE_VAL}) {
      values.insert(values.end(), {x, -x});
    }
    return converted(values, dtype);
  }
  std::vector<uint64_t> values{
      0, 1, 2, 3, 5, 31, 33, 64, 1000003, ~0ULL, ~0ULL - 1, ~0ULL - 6, (1ULL << 60) + (1ULL << 36) + 1};
  for (const int bit : {7, 15, 31, 63}) values.insert(values.end(), {1ULL << bit, (1ULL << bit) - 1});
  return converted(values, dtype);
}

int ulps_for(Fn fn) { return (fn >= Fn::kExp && fn <= Fn::kAtan2) || fn == Fn::kPow ? 3 : 0; }

// Neighbouring floats of one sign have neighbouring bits. Zeros of opposite signs are far apart.
bool agrees(const Tensor& actual, const Tensor& expected, int64_t i, uint64_t ulps) {
  const auto bits = [&](const Tensor& tensor) {
    uint64_t value = 0;
    std::memcpy(&value, tensor.data<char>() + i * size_of(tensor.dtype()), size_of(tensor.dtype()));
    return value;
  };
  const uint64_t x = bits(actual);
  const uint64_t y = bits(expected);
  if (x == y || !kFloatTypes.contains(actual.dtype())) return x == y;
  if (std::isnan(actual.number(i)) || std::isnan(expected.number(i))) {
    return std::isnan(actual.number(i)) && std::isnan(expected.number(i));
  }
  return std::max(x, y) - std::min(x, y) <= ulps;
}

}  // namespace tensormill
