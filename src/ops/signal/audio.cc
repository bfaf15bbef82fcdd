// The features of speech recognition: spectrograms and mel-frequency cepstra.
#include <bit>
#include <numbers>

#include "ops/family.h"
#include "ops/signal/fourier.h"

namespace tensormill::ops {
namespace {

constexpr int64_t kMaxWindow = int64_t{1} << 28;
constexpr int64_t kMaxChannels = 4096;

int64_t transform_length(int64_t window) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(window))); }

Shape spectrogram_shape(const Inference& op) {
  const Shape audio = op.input(0).with_rank(2);
  const int64_t window = op.attr<int64_t>("window_size");
  const int64_t stride = op.attr<int64_t>("stride");
  if (window < 2 || window > kMaxWindow) throw invalid_argument("window_size must be in [2, {}]", kMaxWindow);
  if (stride < 1) throw invalid_argument("stride must be positive");
  const int64_t frames = audio[0] == kUnknown ? kUnknown : audio[0] < window ? 0 : 1 + (audio[0] - window) / stride;
  return {audio[1], frames, transform_length(window) / 2 + 1};
}

// Each frame is under a periodic Hann window, and padded to a power of two.
Tensor spectrogram(KernelContext& op) {
  const Tensor result(DType::kFloat32, op.output_shape(0).dims());
  if (result.size() == 0) return result;
  const int64_t channels = result.dims()[0];
  const int64_t stride = op.attr<int64_t>("stride");
  const bool is_squared = op.attr<bool>("magnitude_squared");
  std::vector<double> window(op.attr<int64_t>("window_size"));
  const double angle = 2 * std::numbers::pi / static_cast<double>(window.size());
  for (int i = 0; i < std::ssize(window); ++i) window[i] = 0.5 - 0.5 * std::cos(angle * i);

  const int64_t length = transform_length(std::ssize(window));
  const Fourier<double> fourier(length);
  Signals<double> signal;
  float* next = result.data<float>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t frame = 0; frame < result.dims()[1]; ++frame) {
      const float* samples = op.input(0).data<float>() + frame * stride * channels + channel;
      signal.clear(1, length);
      for (int64_t i = 0; i < std::ssize(window); ++i) signal.real[i] = window[i] * samples[i * channels];
      fourier.forward(signal);
      for (int64_t k = 0; k < result.dims()[2]; ++k) {
        const double power = signal.real[k] * signal.real[k] + signal.imaginary[k] * signal.imaginary[k];
        *next++ = static_cast<float>(is_squared ? power : std::sqrt(power));
      }
    }
  }
  return result;
}

Shape cepstrum_shape(const Inference& op) {
  const Shape spectra = op.input(0).with_rank(3);
  op.input(1).with_rank(0);
  const int64_t channels = op.attr<int64_t>("filterbank_channel_count");
  const int64_t count = op.attr<int64_t>("dct_coefficient_count");
  if (count < 1 || count > channels || channels > kMaxChannels) {
    throw invalid_argument("Need 1 <= dct_coefficient_count <= filterbank_channel_count <= {}", kMaxChannels);
  }
  return {spectra[0], spectra[1], count};
}

double mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

// Triangular filters at even steps of the mel scale share each bin between two channels.
struct Share {
  int64_t bin;
  double place;  // Channel i peaks at i + 1.
};

std::vector<Share> filterbank(const KernelContext& op, int channels) {
  const int64_t bins = op.input(0).dims()[2];
  const double rate = op.input(1).number();
  const double low = op.attr<float>("lower_frequency_limit");
  const double high = op.attr<float>("upper_frequency_limit");
  if (bins < 2 || rate <= 0) throw invalid_argument("Need two bins or more, and a positive sample rate");
  if (!(low >= 0 && low < high)) throw invalid_argument("Need 0 <= lower_frequency_limit < upper_frequency_limit");
  const double width = rate / 2 / static_cast<double>(bins - 1);
  if (high / width >= static_cast<double>(bins))
    throw invalid_argument("upper_frequency_limit is past half the sample rate");
  std::vector<Share> shares;
  for (auto bin = static_cast<int64_t>(1.5 + low / width); bin <= static_cast<int64_t>(high / width); ++bin) {
    const double fraction = (mel(static_cast<double>(bin) * width) - mel(low)) / (mel(high) - mel(low));
    shares.push_back({bin, std::clamp(fraction, 0.0, 1.0) * (channels + 1)});
  }
  return shares;
}

Tensor cepstrum(KernelContext& op) {
  constexpr double kSilence = 1e-12;
  const Tensor result(DType::kFloat32, op.output_shape(0).dims());
  if (result.size() == 0) return result;
  const auto channels = static_cast<int>(op.attr<int64_t>("filterbank_channel_count"));
  const auto count = static_cast<int>(result.dims()[2]);
  const std::vector<Share> shares = filterbank(op, channels);
  std::vector<double> cosines;
  for (int k = 0; k < count; ++k) {
    for (int i = 0; i < channels; ++i)
      cosines.push_back(std::sqrt(2.0 / channels) * std::cos(std::numbers::pi * k * (i + 0.5) / channels));
  }

  std::vector<double> energies;  // With room for what falls off either end.
  for (int64_t frame = 0; frame < result.size() / count; ++frame) {
    const float* powers = op.input(0).data<float>() + frame * op.input(0).dims()[2];
    energies.assign(channels + 3, 0);
    for (const auto [bin, place] : shares) {
      const auto below = static_cast<int>(place);
      const double magnitude = std::sqrt(static_cast<double>(powers[bin]));
      energies[below] += magnitude * (below + 1 - place);
      energies[below + 1] += magnitude * (place - below);
    }
    for (double& energy : energies) energy = std::log(std::max(energy, kSilence));
    for (int k = 0; k < count; ++k) {
      double sum = 0;
      for (int i = 0; i < channels; ++i) sum += cosines[k * channels + i] * energies[i + 1];
      result.data<float>()[frame * count + k] = static_cast<float>(sum);
    }
  }
  return result;
}

void define_ops(OpRegistry& registry) {
  registry.op("AudioSpectrogram")
      .input("input: float32")
      .output("spectrogram: float32")
      .attr("window_size: int")
      .attr("stride: int")
      .attr("magnitude_squared: bool", false)
      .shape(spectrogram_shape)
      .kernel(spectrogram);

  registry.op("Mfcc")
      .input("spectrogram: float32")
      .input("sample_rate: int32")
      .output("output: float32")
      .attr("upper_frequency_limit: float", 4000.0F)
      .attr("lower_frequency_limit: float", 20.0F)
      .attr("filterbank_channel_count: int", int64_t{40})
      .attr("dct_coefficient_count: int", int64_t{13})
      .shape(cepstrum_shape)
      .kernel(cepstrum);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
