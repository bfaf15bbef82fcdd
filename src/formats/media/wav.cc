#include "formats/media/wav.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "formats/little_endian.h"

namespace tensormill {
namespace {

constexpr float kFullScale = 32768;
constexpr uint16_t kPcm = 1;
constexpr uint16_t kExtensible = 0xfffe;

// The body of a RIFF file's first chunk of this name. A streaming writer leaves the last one's length too great.
std::string_view find_chunk(std::string_view file, std::string_view name) {
  for (size_t at = 12; at + 8 <= file.size();) {
    const size_t length = number_at<uint32_t>(file.data() + at + 4);
    if (file.substr(at, 4) == name) return file.substr(at + 8, length);
    at += 8 + length + length % 2;
  }
  throw invalid_argument("Invalid WAV data: it has no '{}' chunk", name);
}

}  // namespace

Sound decode_wav(std::string_view file) {
  if (file.size() < 12 || !file.starts_with("RIFF") || file.substr(8, 4) != "WAVE")
    throw invalid_argument("Invalid WAV data: it has no RIFF header");
  const std::string_view format = find_chunk(file, "fmt ");
  const auto field = [&](size_t at) { return at + 2 <= format.size() ? number_at<uint16_t>(format.data() + at) : 0; };
  const int encoding = field(0) == kExtensible ? field(24) : field(0);
  const int64_t channels = field(2);
  if (encoding != kPcm || field(14) != 16 || channels == 0) {
    throw invalid_argument("Can only read 16-bit PCM WAV files, but this has format {} and {} bits", encoding,
                           field(14));
  }
  const std::string_view data = find_chunk(file, "data");
  const Tensor samples(DType::kFloat32, {std::ssize(data) / 2 / channels, channels});
  for (int64_t i = 0; i < samples.size(); ++i) {
    samples.data<float>()[i] = static_cast<int16_t>(number_at<uint16_t>(data.data() + 2 * i)) / kFullScale;
  }
  return {samples, static_cast<int32_t>(number_at<uint32_t>(format.data() + 4))};
}

std::string encode_wav(const Sound& sound) {
  const auto& [samples, rate] = sound;
  const int64_t channels = samples.dims()[1];
  if (rate <= 0 || channels < 1 || channels > 0x7fff || samples.size() > std::numeric_limits<int32_t>::max() - 44) {
    throw invalid_argument("A WAV file cannot hold sound of shape {} at {} Hz", to_string(samples.dims()), rate);
  }
  std::string file = "RIFF";
  file += bytes_of<uint32_t>(36 + 2 * samples.size());
  file += "WAVEfmt ";
  file += bytes_of<uint32_t>(16);
  file += bytes_of<uint16_t>(kPcm);
  file += bytes_of<uint16_t>(channels);
  file += bytes_of<uint32_t>(rate);
  file += bytes_of<uint32_t>(2 * channels * rate);
  file += bytes_of<uint16_t>(2 * channels);
  file += bytes_of<uint16_t>(16);
  file += "data";
  file += bytes_of<uint32_t>(2 * samples.size());
  for (const float sample : samples.elements<float>()) {
    const float level =
        std::isnan(sample) ? 0 : std::clamp(std::round(sample * kFullScale), -kFullScale, kFullScale - 1);
    file += bytes_of<uint16_t>(static_cast<int16_t>(level));
  }
  return file;
}

}  // namespace tensormill
