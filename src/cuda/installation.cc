#include "cuda/installation.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tensormill::cuda {
namespace {

constexpr ErrorMaker<Code::kUnavailable> unavailable;
constexpr int kOpenFlags = RTLD_LAZY | RTLD_LOCAL;

using Folders = std::vector<std::string>;

Folders pip_folders(std::initializer_list<const char*> names) {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&libdevice_path), &self) == 0) return {};
  const std::string_view path = self.dli_fname;
  Folders folders;
  for (const char* name : names) {
    folders.push_back(fmt::format("{}../nvidia/{}", path.substr(0, path.rfind('/') + 1), name));
  }
  return folders;
}

Folders toolkit_folders(std::initializer_list<const char*> names) {
  Folders folders;
  for (const char* root : std::initializer_list<const char*>{std::getenv("CUDA_HOME"), "/usr/local/cuda"}) {
    if (root == nullptr || *root == '\0') continue;
    for (const char* name : names) folders.push_back(fmt::format("{}/{}", root, name));
  }
  return folders;
}

// Empty if no folder has the file.
std::string find_in(const Folders& folders, const char* file) {
  for (const std::string& folder : folders) {
    std::string path = fmt::format("{}/{}", folder, file);
    if (access(path.c_str(), R_OK) == 0) return path;
  }
  return {};
}

std::string pip_library(const char* name) { return find_in(pip_folders({"cu13/lib", "cudnn/lib", "nccl/lib"}), name); }
std::string toolkit_library(const char* name) { return find_in(toolkit_folders({"lib64", "lib"}), name); }

Error missing(std::string_view cause) {
  return unavailable("{}: install Tensormill with its [cuda] extra, or set CUDA_HOME to a CUDA 13 toolkit", cause);
}

}  // namespace

// The toolkit's libcuda is a stub for linkers, so only the loader is asked.
Library Library::open_driver() {
  void* handle = dlopen(kDriverLibrary, kOpenFlags);
  if (handle == nullptr) throw unavailable("NVIDIA's driver is not installed ({})", dlerror());
  return {kDriverLibrary, handle};
}

Library Library::open(const char* name) {
  const std::string from_pip = pip_library(name);
  void* handle = dlopen(from_pip.empty() ? name : from_pip.c_str(), kOpenFlags);
  if (handle == nullptr && from_pip.empty()) {
    if (const std::string path = toolkit_library(name); !path.empty()) handle = dlopen(path.c_str(), kOpenFlags);
  }
  if (handle == nullptr) throw missing(fmt::format("{} cannot be loaded ({})", name, dlerror()));
  return {name, handle};
}

void Library::require(const char* name) {
  if (pip_library(name).empty() && toolkit_library(name).empty()) open(name);
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw unavailable("{} has no function {}", name_, name);
  return address;
}

std::string libdevice_path() {
  constexpr const char* kFile = "libdevice.10.bc";
  std::string path = find_in(pip_folders({"cu13/nvvm/libdevice"}), kFile);
  if (path.empty()) path = find_in(toolkit_folders({"nvvm/libdevice"}), kFile);
  if (path.empty()) throw missing(fmt::format("{} was not found", kFile));
  return path;
}

}  // namespace tensormill::cuda
