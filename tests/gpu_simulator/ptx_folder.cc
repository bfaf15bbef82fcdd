#include "gpu_simulator/ptx_folder.h"

#include <cstdlib>
#include <fstream>
#include <functional>
#include <sstream>

#include "base/error.h"

namespace tensormill::simulator {
namespace {

std::string read_libdevice() {
  const char* const path = std::getenv("TENSORMILL_SIMULATOR_LIBDEVICE");
  std::ostringstream bytes;
  if (path == nullptr || !(bytes << std::ifstream(path, std::ios::binary).rdbuf())) {
    throw not_found("TENSORMILL_SIMULATOR_LIBDEVICE must name libdevice.10.bc");
  }
  return bytes.str();
}

}  // namespace

void write_ptx_if_asked(const ir::GridKernel& kernel, std::string_view text) {
  const char* const folder = std::getenv("TENSORMILL_SIMULATOR_PTX");
  if (folder == nullptr) return;
  const size_t hash = std::hash<std::string_view>()(text);
  const char* const one_in = std::getenv("TENSORMILL_SIMULATOR_PTX_ONE_IN");
  if (one_in != nullptr && std::atoi(one_in) > 1 && hash % std::atoi(one_in) != 0) return;

  static const std::string libdevice = read_libdevice();
  for (const int capability : {80, 90}) {
    const std::string path = fmt::format("{}/{:016x}.sm_{}.ptx", folder, hash, capability);
    if (!(std::ofstream(path) << codegen::compile_ptx(kernel, capability, libdevice) << std::flush)) {
      throw not_found("Cannot write {}", path);
    }
  }
}

}  // namespace tensormill::simulator
