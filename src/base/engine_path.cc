#include "base/engine_path.h"

#include <dlfcn.h>

namespace tensormill {

std::string engine_path() {
  static const char kInEngine = 0;
  Dl_info engine{};
  dladdr(&kInEngine, &engine);
  return engine.dli_fname;
}

std::string beside_engine(std::string_view name) {
  std::string path = engine_path();
  return path.replace(path.rfind('/') + 1, std::string::npos, name);
}

}  // namespace tensormill
