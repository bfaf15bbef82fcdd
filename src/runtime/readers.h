// A tensor knows its memory, and a consumer fetches what it lacks. Knowing where a value will be read lets a plan put
// it there in the first place.
#pragma once

#include <cstddef>

#include "base/tensor.h"

namespace tensormill {

struct Vertex;

// Where the consumers of a value read its elements.
struct Readers {
  bool on_host = false;
  DeviceMemory* gpu = nullptr;  // One of them, if there are several.
  bool is_open = false;         // It is also handed on to readers that are not known, or its readers may not run.

  // Those that one input of a vertex has. A merge hands its input on to the readers `of_result`.
  static Readers of(const Vertex& consumer, size_t input, const Readers& of_result);

  Readers& operator|=(const Readers& other);

  bool are_all_on_host() const { return on_host && gpu == nullptr && !is_open; }

  // The tensor, in the memory that suits it best if it is to be read again and again.
  Tensor settled(const Tensor& tensor) const;
};

}  // namespace tensormill
