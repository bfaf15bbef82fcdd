// How the ops that format and print tensors write an element.
#pragma once

#include <string>

#include "base/tensor.h"

namespace tensormill::ops {

// A string is escaped and quoted. A float takes few digits if they bring it back exactly, and otherwise enough.
std::string spell_element(const Tensor& tensor, int64_t i);

}  // namespace tensormill::ops
