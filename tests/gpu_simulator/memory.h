// One simulated GPU's memory. Its own addresses are ones that the host cannot use, so every access has to come through
// reach(), which checks it. No address is given out twice. The caller makes one call at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "gpu_simulator/race_detector.h"

namespace tensormill::simulator {

// Fills with a pattern that is NaN in every float dtype, and negative in every signed one.
void poison(std::span<std::byte> bytes);

class Memory {
 public:
  Memory(int ordinal, size_t capacity);

  // As in gpu::Driver. Both kinds start poisoned.
  void* allocate(size_t bytes);
  void* allocate_shared(size_t bytes);
  void free(void* memory);

  // Where these bytes really are. Throws unless they lie in one live allocation, at a multiple of `alignment`.
  std::byte* reach(const void* address, size_t bytes, Use use, size_t alignment = 1) const;

  // It is told of each access, until null takes its place.
  void set_detector(RaceDetector* detector) { detector_ = detector; }

 private:
  // An address is the GPU's tag, an allocation's number and an offset, from the top down.
  static constexpr int kTagShift = 56;
  static constexpr int kNumberShift = 32;

  // The allocation that could hold this address, if any, and the offset from its start.
  std::pair<std::span<std::byte>, size_t> locate(uintptr_t address) const;

  uintptr_t tag_;
  size_t room_;
  RaceDetector* detector_ = nullptr;
  std::vector<std::span<std::byte>> allocations_;  // Empty once freed.
  std::map<uintptr_t, std::span<std::byte>, std::greater<>> shared_;
};

}  // namespace tensormill::simulator
