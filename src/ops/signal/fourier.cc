// Stockham's form of the mixed-radix transform, which needs no reordering, and whose inner loops run over consecutive
// elements. It is quadratic in each prime factor, so Bluestein's method turns a length with a large one into a
// convolution whose length is a power of two.
#include "ops/signal/fourier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numbers>
#include <span>

#include "base/error.h"
#include "devices/cpu/contractions/algorithms.h"

#if defined(__clang__)
#define TENSORMILL_INDEPENDENT_ITERATIONS _Pragma("clang loop vectorize(assume_safety) interleave_count(1)")
#else
#define TENSORMILL_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

namespace tensormill::ops {
namespace {

constexpr int64_t kMaxLength = int64_t{1} << 28;
constexpr int kLargestRadix = 47;

int64_t checked(int64_t length) {
  if (length > kMaxLength) throw invalid_argument("A transform of {} points is past the limit, {}", length, kMaxLength);
  return length;
}

bool has_large_factor(int64_t length) {
  for (int factor = 2; factor <= kLargestRadix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

// std::complex multiplies with a branch for infinities, which keeps a loop from running in vectors.
template <typename T>
struct Point {
  T x, y;

  Point operator+(Point other) const { return {x + other.x, y + other.y}; }
  Point operator-(Point other) const { return {x - other.x, y - other.y}; }
  Point operator*(T scale) const { return {x * scale, y * scale}; }
  Point operator*(std::complex<T> z) const { return {x * z.real() - y * z.imag(), x * z.imag() + y * z.real()}; }
  Point times_i() const { return {-y, x}; }
};

template <typename T>
struct Points {
  T* real;
  T* imaginary;

  Point<T> operator[](int64_t i) const { return {real[i], imaginary[i]}; }
  Points operator+(int64_t i) const { return {real + i, imaginary + i}; }
  void set(int64_t i, Point<T> point) const {
    real[i] = point.x;
    imaginary[i] = point.y;
  }
};

// `width` transforms of one radix, side by side. Their inputs lie `gap` apart, and their outputs `width` apart.
template <typename T>
struct Butterflies {
  Points<T> from, to;
  int64_t gap, width;
  std::span<const std::complex<T>> roots;
  int64_t turn;  // Output r is multiplied by roots[r * turn].

  [[gnu::always_inline]] void of_two() const {
    const std::complex<T> w = roots[turn];
    TENSORMILL_INDEPENDENT_ITERATIONS
    for (int64_t i = 0; i < width; ++i) {
      const Point<T> a = from[i];
      const Point<T> b = from[gap + i];
      to.set(i, a + b);
      to.set(width + i, (a - b) * w);
    }
  }

  [[gnu::always_inline]] void of_four() const {
    const std::array w{roots[turn], roots[2 * turn], roots[3 * turn]};
    TENSORMILL_INDEPENDENT_ITERATIONS
    for (int64_t i = 0; i < width; ++i) {
      const Point<T> even_sum = from[i] + from[2 * gap + i];
      const Point<T> even_difference = from[i] - from[2 * gap + i];
      const Point<T> odd_sum = from[gap + i] + from[3 * gap + i];
      const Point<T> odd_difference = (from[gap + i] - from[3 * gap + i]).times_i();
      to.set(i, even_sum + odd_sum);
      to.set(width + i, (even_difference - odd_difference) * w[0]);
      to.set(2 * width + i, (even_sum - odd_sum) * w[1]);
      to.set(3 * width + i, (even_difference + odd_difference) * w[2]);
    }
  }

  // Inputs k and radix - k meet a root and its conjugate, and so do the outputs. If kRadix is given, the loops over
  // them are written out, and the one over the transforms can run in vectors.
  template <int kRadix>
  [[gnu::always_inline]] void of_odd(int given = kRadix) const {
    const int radix = kRadix != 0 ? kRadix : given;
    const int64_t step = std::ssize(roots) / radix;
    for (int r = 0; r <= radix / 2; ++r) {
      std::array<Point<T>, (kRadix != 0 ? kRadix : kLargestRadix) / 2 + 1> inner;
      for (int k = 1; k <= radix / 2; ++k) {
        const std::complex<T> root = roots[k * r % radix * step];
        inner[k] = {root.real(), root.imag()};
      }
      const int mirror = (radix - r) % radix;
      const std::array w{roots[r * turn], roots[mirror * turn]};
      const auto one = [&](int64_t i) __attribute__((always_inline)) {
        Point<T> cosines = from[i];
        Point<T> sines{};
#pragma GCC unroll 6
        for (int k = 1; k <= radix / 2; ++k) {
          const Point<T> a = from[k * gap + i];
          const Point<T> b = from[(radix - k) * gap + i];
          cosines = cosines + (a + b) * inner[k].x;
          sines = sines + (a - b) * inner[k].y;
        }
        to.set(r * width + i, (cosines + sines.times_i()) * w[0]);
        to.set(mirror * width + i, (cosines - sines.times_i()) * w[1]);
      };
      if constexpr (kRadix != 0) {
        TENSORMILL_INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < width; ++i) one(i);
      } else {
        for (int64_t i = 0; i < width; ++i) one(i);
      }
    }
  }
};

// One factor's pass, after those whose product is `done`.
template <typename T>
struct Pass {
  Points<T> from, to;
  std::span<const std::complex<T>> roots;
  int64_t count, done;
  int radix;

  [[gnu::always_inline]] void run() const {
    const int64_t groups = std::ssize(roots) / done / radix;
    const int64_t width = count * done;
    for (int64_t j = 0; j < groups; ++j) {
      const Butterflies<T> group{from + j * width, to + j * radix * width, groups * width, width, roots, j * done};
      switch (radix) {
        case 2: group.of_two(); break;
        case 3: group.template of_odd<3>(); break;
        case 4: group.of_four(); break;
        case 5: group.template of_odd<5>(); break;
        case 7: group.template of_odd<7>(); break;
        case 11: group.template of_odd<11>(); break;
        case 13: group.template of_odd<13>(); break;
        default: group.template of_odd<0>(radix);
      }
    }
  }
};

#if defined(__x86_64__)
[[gnu::target("avx512f")]] void run_on_avx512(const auto& pass) { pass.run(); }
[[gnu::target("avx2")]] void run_on_avx2(const auto& pass) { pass.run(); }
#endif

void run_on_widest_vectors(const auto& pass) {
#if defined(__x86_64__)
  static const cpu::InstructionSet* const best = cpu::instruction_sets().front();
  if (best == &cpu::kAvx512) return run_on_avx512(pass);
  if (best == &cpu::kAvx2) return run_on_avx2(pass);
#endif
  pass.run();
}

// Only the first eighth, or else half, are computed. So those on the axes are exact.
template <typename T>
std::vector<std::complex<T>> roots_of_unity(int64_t n) {
  std::vector<std::complex<T>> roots(n);
  for (int64_t k = 0; k < n; ++k) {
    if (2 * k > n) {
      roots[k] = std::conj(roots[n - k]);
    } else if (n % 2 == 0 && 4 * k > n) {
      roots[k] = -std::conj(roots[n / 2 - k]);
    } else if (n % 4 == 0 && 8 * k > n) {
      roots[k] = {-roots[n / 4 - k].imag(), -roots[n / 4 - k].real()};
    } else {
      roots[k] = std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n));
    }
  }
  return roots;
}

// Crops or pads the signals to `length`, and multiplies as many points as there are factors.
template <typename T>
void weigh(Signals<T>& signals, const std::vector<std::complex<T>>& factors, size_t length) {
  signals.real.resize(length * signals.count);
  signals.imaginary.resize(length * signals.count);
  Points<T> points{signals.real.data(), signals.imaginary.data()};
  for (const std::complex<T> factor : factors) {
    for (int64_t i = 0; i < signals.count; ++i) points.set(i, points[i] * factor);
    points = points + signals.count;
  }
}

}  // namespace

template <typename T>
Fourier<T>::Fourier(int64_t length) {
  if (!has_large_factor(checked(length))) {
    roots_ = roots_of_unity<T>(length);
    return;
  }
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<size_t>(2 * length - 1)));
  roots_ = roots_of_unity<T>(padded);
  Signals<T> filter;
  filter.clear(1, padded);
  for (int64_t k = 0; k < length; ++k) {
    const double half_turns = static_cast<double>(k * k % (2 * length)) / static_cast<double>(length);
    chirp_.emplace_back(std::polar(1.0, -std::numbers::pi * half_turns));
    filter.real[k] = filter.real[(padded - k) % padded] = chirp_[k].real() / static_cast<T>(padded);
    filter.imaginary[k] = filter.imaginary[(padded - k) % padded] = -chirp_[k].imag() / static_cast<T>(padded);
  }
  by_factors(filter);
  for (int64_t k = 0; k < padded; ++k) chirp_spectrum_.emplace_back(filter.real[k], filter.imaginary[k]);
}

template <typename T>
void Fourier<T>::by_factors(Signals<T>& signals) const {
  auto& [count, real, imaginary, spare_real, spare_imaginary] = signals;
  spare_real.resize(real.size());
  spare_imaginary.resize(real.size());
  for (int64_t done = 1; done < std::ssize(roots_);) {
    const int64_t rest = std::ssize(roots_) / done;
    int radix = rest % 4 == 0 ? 4 : 2;
    while (rest % radix != 0) ++radix;
    const Pass<T> pass{
        {real.data(), imaginary.data()}, {spare_real.data(), spare_imaginary.data()}, roots_, count, done, radix};
    run_on_widest_vectors(pass);
    real.swap(spare_real);
    imaginary.swap(spare_imaginary);
    done *= radix;
  }
}

template <typename T>
void Fourier<T>::forward(Signals<T>& signals) const {
  if (chirp_.empty()) return by_factors(signals);
  weigh(signals, chirp_, roots_.size());
  by_factors(signals);
  weigh(signals, chirp_spectrum_, roots_.size());
  signals.real.swap(signals.imaginary);
  by_factors(signals);
  signals.real.swap(signals.imaginary);
  weigh(signals, chirp_, chirp_.size());
}

// Exchanging the parts, before and after, reverses the sense of every root.
template <typename T>
void Fourier<T>::inverse(Signals<T>& signals) const {
  signals.real.swap(signals.imaginary);
  forward(signals);
  signals.real.swap(signals.imaginary);
  const T scale = 1 / static_cast<T>(chirp_.empty() ? roots_.size() : chirp_.size());
  for (T& x : signals.real) x *= scale;
  for (T& x : signals.imaginary) x *= scale;
}

template <typename T>
RealFourier<T>::RealFourier(int64_t length) : half_(checked(length) / 2), roots_(roots_of_unity<T>(length)) {}

template <typename T>
void RealFourier<T>::forward(Signals<T>& signals) const {
  half_.forward(signals);
  const int64_t half = std::ssize(roots_) / 2;
  const int64_t count = signals.count;
  signals.spare_real.resize((half + 1) * count);
  signals.spare_imaginary.resize((half + 1) * count);
  const Points<T> from{signals.real.data(), signals.imaginary.data()};
  const Points<T> to{signals.spare_real.data(), signals.spare_imaginary.data()};
  for (int64_t k = 0; k <= half; ++k) {
    const Points<T> own = from + (k == half ? 0 : k) * count;
    const Points<T> mirror = from + (k == 0 ? 0 : half - k) * count;
    const std::complex<T> root = roots_[k];
    TENSORMILL_INDEPENDENT_ITERATIONS
    for (int64_t i = 0; i < count; ++i) {
      const Point<T> a = own[i] * T{0.5};
      const Point<T> b = Point<T>{mirror[i].x, -mirror[i].y} * T{0.5};
      to.set(k * count + i, a + b - (a - b).times_i() * root);
    }
  }
  signals.real.swap(signals.spare_real);
  signals.imaginary.swap(signals.spare_imaginary);
}

template class RealFourier<float>;
template class RealFourier<double>;
template class Fourier<float>;
template class Fourier<double>;

}  // namespace tensormill::ops
