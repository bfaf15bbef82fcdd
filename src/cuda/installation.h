// Finds NVIDIA's files: in pip's `nvidia` folder beside this library's package, then on the loader's path, then in the
// toolkit at $CUDA_HOME or /usr/local/cuda. What is missing throws kUnavailable. Any thread may call these.
#pragma once

#include <string>

namespace tensormill::cuda {

inline constexpr const char* kDriverLibrary = "libcuda.so.1";
inline constexpr const char* kCublasLtLibrary = "libcublasLt.so.13";
inline constexpr const char* kCudnnLibrary = "libcudnn.so.9";
inline constexpr const char* kNcclLibrary = "libnccl.so.2";

// A shared library, which stays loaded for the life of the process.
class Library {
 public:
  static Library open_driver();
  static Library open(const char* name);

  // Throws if open() would find nothing. It loads the library only if the loader alone knows where that is.
  static void require(const char* name);

  void* symbol(const char* name) const;

 private:
  Library(const char* name, void* handle) : name_(name), handle_(handle) {}

  const char* name_;
  void* handle_;
};

std::string libdevice_path();

}  // namespace tensormill::cuda
