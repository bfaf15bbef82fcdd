// WAV files of 16-bit samples, in memory. Sound is a float32 tensor [frames, channels] in [-1, 1].
#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

namespace tensormill {

struct Sound {
  Tensor samples;
  int32_t sample_rate;
};

Sound decode_wav(std::string_view file);
std::string encode_wav(const Sound& sound);

}  // namespace tensormill
