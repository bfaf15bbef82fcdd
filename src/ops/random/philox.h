// The random bits behind every random op: Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as
// 1, 2, 3". The template works on plain numbers for kernels, and on ir::Value for lowerings.
#pragma once

#include <array>
#include <cstdint>

#include "graph/op_contexts.h"

namespace tensormill::ops {

// The block at one place in a stream: four 32-bit words. Each is held in a uint64, which has room for a product.
template <typename T>
std::array<T, 4> philox(const RandomState<T>& state) {
  constexpr uint64_t kLow = 0xFFFFFFFF;
  constexpr std::array<uint64_t, 2> kMultipliers{0xD2511F53, 0xCD9E8D57};
  constexpr std::array<uint64_t, 2> kKeyIncrements{0x9E3779B9, 0xBB67AE85};

  std::array<T, 2> key{state.seed & kLow, state.seed >> 32};
  std::array<T, 4> words{state.position & kLow, state.position >> 32, state.seed2 & kLow, state.seed2 >> 32};
  for (int round = 0; round < 10; ++round) {
    const T first = words[0] * kMultipliers[0];
    const T second = words[2] * kMultipliers[1];
    words = {(second >> 32) ^ words[1] ^ key[0], second & kLow, (first >> 32) ^ words[3] ^ key[1], first & kLow};
    key = {(key[0] + kKeyIncrements[0]) & kLow, (key[1] + kKeyIncrements[1]) & kLow};
  }
  return words;
}

// The words of a stream, one at a time.
class WordStream {
 public:
  explicit WordStream(RandomState<uint64_t> state) : state_(state) {}

  uint64_t next() {
    if (used_ == block_.size()) {
      block_ = philox(state_);
      ++state_.position;
      used_ = 0;
    }
    return block_[used_++];
  }

 private:
  RandomState<uint64_t> state_;
  std::array<uint64_t, 4> block_{};
  size_t used_ = block_.size();
};

}  // namespace tensormill::ops
