// The widest vectors that the including file is compiled for. Everything here, and in the headers built on it, has
// internal linkage, so that the linker never takes one instruction set's copy for another's.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

// For a lambda that handles arrays of vectors, which stay in registers only if it is inlined.
#define TENSORMILL_INLINE __attribute__((always_inline))

namespace tensormill::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
constexpr int kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
constexpr int kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16;
constexpr int kRegisters = 32;
#else
constexpr int kVectorBytes = 16;
constexpr int kRegisters = 16;
#endif

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));

template <typename T>
using Vector = std::conditional_t<std::is_same_v<T, float>, Floats, Doubles>;

template <typename T>
constexpr int64_t kLanes = kVectorBytes / sizeof(T);

template <typename T>
constexpr int64_t kLineElements = 64 / sizeof(T);  // In a cache line.

// The columns of the result that one register tile covers.
constexpr int kPanelVectors = kRegisters / 8;

template <typename T>
constexpr int64_t kPanelWidth = kPanelVectors * kLanes<T>;

template <typename Body, int... kIndex>
[[gnu::always_inline]] inline void unroll(const Body& body, std::integer_sequence<int, kIndex...> /*indices*/) {
  (body(std::integral_constant<int, kIndex>{}), ...);
}

// Calls body(0) ... body(kCount - 1), where each index is a constant expression.
template <int kCount, typename Body>
[[gnu::always_inline]] inline void unroll(const Body& body) {
  unroll(body, std::make_integer_sequence<int, kCount>{});
}

template <typename T>
[[gnu::always_inline]] inline Vector<T> load(const T* from) {
  Vector<T> value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
[[gnu::always_inline]] inline void store(T* to, Vector<T> value) {
  std::memcpy(to, &value, sizeof value);
}

// load_first and store_first touch `count` elements, from 0 to kLanes. The other lanes load as zero.
#if defined(__AVX512F__)
inline unsigned first_lanes(int64_t count) { return (1U << count) - 1; }
inline Floats load_first(const float* from, int64_t count) { return _mm512_maskz_loadu_ps(first_lanes(count), from); }
inline Doubles load_first(const double* from, int64_t count) { return _mm512_maskz_loadu_pd(first_lanes(count), from); }
inline void store_first(float* to, Floats value, int64_t count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), value);
}
inline void store_first(double* to, Doubles value, int64_t count) {
  _mm512_mask_storeu_pd(to, first_lanes(count), value);
}
#elif defined(__AVX2__)
inline __m256i first_words(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
inline Floats load_first(const float* from, int64_t count) { return _mm256_maskload_ps(from, first_words(count)); }
inline Doubles load_first(const double* from, int64_t count) {
  return _mm256_maskload_pd(from, first_words(2 * count));
}

// AMD's masked stores take dozens of cycles, so this one goes by halves.
inline void store_first(float* to, Floats value, int64_t count) {
  if (count == 8) return store(to, value);
  __m128 rest = _mm256_castps256_ps128(value);
  if ((count & 4) != 0) {
    _mm_storeu_ps(std::exchange(to, to + 4), rest);
    rest = _mm256_extractf128_ps(value, 1);
  }
  if ((count & 2) != 0) {
    _mm_storeu_si64(std::exchange(to, to + 2), _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
  }
  if ((count & 1) != 0) _mm_store_ss(to, rest);
}
inline void store_first(double* to, Doubles value, int64_t count) {
  store_first(reinterpret_cast<float*>(to), _mm256_castpd_ps(value), 2 * count);
}
#else
template <typename T>
[[gnu::noinline]] Vector<T> load_first(const T* from, int64_t count) {
  Vector<T> value{};
  for (int lane = 0; lane < kLanes<T> && lane < count; ++lane) value[lane] = from[lane];
  return value;
}

template <typename T>
[[gnu::noinline]] void store_first(T* to, Vector<T> value, int64_t count) {
  for (int lane = 0; lane < kLanes<T> && lane < count; ++lane) to[lane] = value[lane];
}
#endif

// A bit for each lane, which is set unless the lane is zero.
#if defined(__AVX512F__)
inline uint64_t nonzero_lanes(Floats value) { return _mm512_cmp_ps_mask(value, Floats{}, _CMP_NEQ_UQ); }
inline uint64_t nonzero_lanes(Doubles value) { return _mm512_cmp_pd_mask(value, Doubles{}, _CMP_NEQ_UQ); }
#elif defined(__AVX2__)
inline uint64_t nonzero_lanes(Floats value) { return _mm256_movemask_ps(_mm256_cmp_ps(value, Floats{}, _CMP_NEQ_UQ)); }
inline uint64_t nonzero_lanes(Doubles value) {
  return _mm256_movemask_pd(_mm256_cmp_pd(value, Doubles{}, _CMP_NEQ_UQ));
}
#else
template <typename V>
uint64_t nonzero_lanes(V value) {
  uint64_t mask = 0;
  for (size_t lane = 0; lane < sizeof value / sizeof value[0]; ++lane) mask |= uint64_t{value[lane] != 0} << lane;
  return mask;
}
#endif

// Cuts a and b into blocks of kBlock lanes, and alternates their even blocks, or their odd ones.
template <int kBlock, bool kOdd, typename V>
[[gnu::always_inline]] inline V interleave(V a, V b) {
  constexpr int kCount = sizeof a / sizeof a[0];
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) TENSORMILL_INLINE {
    return __builtin_shufflevector(a, b, (kLane & kBlock ? kCount + kLane - kBlock : kLane) + (kOdd ? kBlock : 0)...);
  }(std::make_integer_sequence<int, kCount>{});
}

template <typename T, int kBlock = kLanes<T> / 2>
[[gnu::always_inline]] inline T sum_lanes(Vector<T> value) {
  if constexpr (kBlock == 0) {
    return value[0];
  } else {
    return sum_lanes<T, kBlock / 2>(value + interleave<kBlock, true>(value, value));
  }
}

}  // namespace
}  // namespace tensormill::cpu
