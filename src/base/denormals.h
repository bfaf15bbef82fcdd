#pragma once

#include <cstdint>

namespace tensormill {

// Treats denormal floats as zero on this thread, as TensorFlow's steps do, and restores the mode when it ends.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace tensormill
