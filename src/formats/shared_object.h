// Looks into a shared library without loading it, and so without running its code.
#pragma once

#include <string>

namespace tensormill {

// The names of the symbols and libraries that it defines and needs, each ending in a zero byte. Empty if the file is
// not 64-bit ELF. Throws kDataLoss if it is cut short, which the dynamic loader would answer with a crash.
std::string linked_names(const std::string& path);

}  // namespace tensormill
