// The discrete Fourier transform of any length in O(n log n), in double precision. One thread uses each object.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

namespace tensormill::ops {

class Fourier {
 public:
  using Signal = std::vector<std::complex<double>>;

  explicit Fourier(int64_t length);  // It must be positive. Throws if it is past the limit.
  ~Fourier();

  // Each takes a signal of that length.
  void forward(Signal& signal);
  void inverse(Signal& signal);

 private:
  struct MixedRadix;
  std::unique_ptr<MixedRadix> mixed_radix_;

  // For a length with a large prime factor.
  Signal chirp_;
  Signal chirp_spectrum_;
};

}  // namespace tensormill::ops
