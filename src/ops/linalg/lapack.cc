#include "ops/linalg/lapack.h"

#include <dlfcn.h>

#include <new>

#include "base/engine_path.h"
#include "base/error.h"

namespace tensormill::ops {
namespace {

void* find(void* library, const char* name) {
  void* symbol = library == nullptr ? nullptr : dlsym(library, name);
  if (symbol == nullptr) throw unimplemented("Linear algebra needs LAPACK, which cannot be loaded: {}", dlerror());
  return symbol;
}

struct Library {
  Library() {
    void* const earlier_blas = dlopen("libblas.so.3", RTLD_NOW | RTLD_NOLOAD);
    handle = dlopen(beside_engine("libtensormill_lapack.so").c_str(), RTLD_NOW | RTLD_LOCAL);
    // A NaN should spread to the result, as it does in other ops.
    reinterpret_cast<decltype(&LAPACKE_set_nancheck)>(find(handle, "LAPACKE_set_nancheck"))(0);

    // OpenBLAS's threads would spin beside the pool's, and its build without threads has no locks either.
    auto* const set_threads = reinterpret_cast<void (*)(int)>(dlsym(handle, "openblas_set_num_threads"));
    auto* const has_threads = reinterpret_cast<int (*)()>(dlsym(handle, "openblas_get_parallel"));
    if (set_threads != nullptr && earlier_blas == nullptr) set_threads(1);
    needs_lock = has_threads != nullptr && has_threads() == 0;
  }

  void* handle;
  bool needs_lock;
  std::mutex mutex;
};

Library& library() {
  static Library instance;
  return instance;
}

}  // namespace

void* lapack_symbol(const char* name) { return find(library().handle, name); }

std::unique_lock<std::mutex> lapack_turn() {
  return library().needs_lock ? std::unique_lock(library().mutex) : std::unique_lock<std::mutex>();
}

int checked_info(const char* name, int info) {
  if (info == LAPACK_WORK_MEMORY_ERROR) throw std::bad_alloc();
  if (info < 0) throw internal_error("{} rejected argument {}", name, -info);
  return info;
}

}  // namespace tensormill::ops
