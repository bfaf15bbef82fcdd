// The discrete Fourier transform of any length in O(n log n), on several signals at once. Any thread may use a plan.
#pragma once

#include <complex>
#include <cstdint>
#include <new>
#include <vector>

namespace tensormill::ops {

// No vector of points straddles two cache lines.
template <typename T>
struct LineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};

  T* allocate(size_t count) const { return static_cast<T*>(::operator new(count * sizeof(T), kLine)); }
  void deallocate(T* first, size_t /*count*/) const { ::operator delete(first, kLine); }
  bool operator==(const LineAllocator&) const = default;
};

// Signals that lie side by side, so that vectors run across them: point k of signal i is at k * count + i.
template <typename T>
struct Signals {
  int64_t count = 1;
  std::vector<T, LineAllocator<T>> real, imaginary;
  std::vector<T, LineAllocator<T>> spare_real, spare_imaginary;

  void clear(int64_t new_count, int64_t length) {
    count = new_count;
    real.assign(count * length, 0);
    imaginary.assign(count * length, 0);
  }
};

// T is float or double.
template <typename T>
class Fourier {
 public:
  explicit Fourier(int64_t length);  // It must be positive. Throws if it is past the limit.

  // Each takes signals of that length.
  void forward(Signals<T>& signals) const;
  void inverse(Signals<T>& signals) const;

 private:
  void by_factors(Signals<T>& signals) const;

  std::vector<std::complex<T>> roots_;  // Of unity, for the length that is factored.

  // For a length with a large prime factor.
  std::vector<std::complex<T>> chirp_;
  std::vector<std::complex<T>> chirp_spectrum_;
};

// Real signals of an even length, for half the work.
template <typename T>
class RealFourier {
 public:
  explicit RealFourier(int64_t length);

  // From the even points as real parts and the odd ones as imaginary parts, to the first length / 2 + 1 frequencies.
  void forward(Signals<T>& signals) const;

 private:
  Fourier<T> half_;
  std::vector<std::complex<T>> roots_;
};

}  // namespace tensormill::ops
