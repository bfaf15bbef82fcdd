// Eigen's KissFFT, which is quadratic in each prime factor. Bluestein's method turns a length with a large one into a
// convolution whose length is a power of two.
#include "ops/signal/fourier.h"

#include <bit>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "base/error.h"

namespace tensormill::ops {
namespace {

constexpr int64_t kMaxLength = int64_t{1} << 28;

bool has_large_factor(int64_t length) {
  for (int factor = 2; factor < 50; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

}  // namespace

struct Fourier::MixedRadix {
  void forward(Signal& signal) {
    if (signal.size() == 1) return;
    spare.resize(signal.size());
    plans.fwd(spare.data(), signal.data(), std::ssize(signal));
    signal.swap(spare);
  }

  Eigen::FFT<double> plans;
  Signal spare;
};

Fourier::Fourier(int64_t length) : mixed_radix_(std::make_unique<MixedRadix>()) {
  if (length > kMaxLength) throw invalid_argument("A transform of {} points is past the limit, {}", length, kMaxLength);
  if (!has_large_factor(length)) return;
  const size_t padded = std::bit_ceil(static_cast<size_t>(2 * length - 1));
  chirp_spectrum_.resize(padded);
  for (int64_t k = 0; k < length; ++k) {
    const double half_turns = static_cast<double>(k * k % (2 * length)) / static_cast<double>(length);
    chirp_.push_back(std::polar(1.0, -std::numbers::pi * half_turns));
    chirp_spectrum_[k] = chirp_spectrum_[(padded - k) % padded] = std::conj(chirp_[k]) / static_cast<double>(padded);
  }
  mixed_radix_->forward(chirp_spectrum_);
}

Fourier::~Fourier() = default;

void Fourier::forward(Signal& signal) {
  if (chirp_.empty()) return mixed_radix_->forward(signal);
  for (size_t k = 0; k < chirp_.size(); ++k) signal[k] *= chirp_[k];
  signal.resize(chirp_spectrum_.size());
  mixed_radix_->forward(signal);
  for (size_t k = 0; k < signal.size(); ++k) signal[k] = std::conj(signal[k] * chirp_spectrum_[k]);
  mixed_radix_->forward(signal);
  signal.resize(chirp_.size());
  for (size_t k = 0; k < chirp_.size(); ++k) signal[k] = std::conj(signal[k]) * chirp_[k];
}

void Fourier::inverse(Signal& signal) {
  for (std::complex<double>& x : signal) x = std::conj(x);
  forward(signal);
  const double scale = 1 / static_cast<double>(signal.size());
  for (std::complex<double>& x : signal) x = std::conj(x) * scale;
}

}  // namespace tensormill::ops
