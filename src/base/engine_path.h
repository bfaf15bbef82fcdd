// Where libtensormill.so lies, and so the libraries that it loads on first use.
#pragma once

#include <string>
#include <string_view>

namespace tensormill {

std::string engine_path();
std::string beside_engine(std::string_view name);

}  // namespace tensormill
