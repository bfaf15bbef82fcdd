#include "ops/linalg/lapack.h"

#include <dlfcn.h>

#include <new>

#include "base/error.h"

namespace tensormill::ops {
namespace {

constexpr const char* kLibrary = "liblapacke.so.3";

void* find(void* library, const char* name) {
  void* symbol = library == nullptr ? nullptr : dlsym(library, name);
  if (symbol == nullptr) throw unimplemented("Linear algebra needs {} from {} (Debian's liblapacke)", name, kLibrary);
  return symbol;
}

void* open_library() {
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  // A NaN should spread to the result, as it does in other ops.
  reinterpret_cast<decltype(&LAPACKE_set_nancheck)>(find(library, "LAPACKE_set_nancheck"))(0);
  return library;
}

}  // namespace

void* lapack_symbol(const char* name) {
  static void* const library = open_library();
  return find(library, name);
}

int checked_info(const char* name, int info) {
  if (info == LAPACK_WORK_MEMORY_ERROR) throw std::bad_alloc();
  if (info < 0) throw internal_error("{} rejected argument {}", name, -info);
  return info;
}

}  // namespace tensormill::ops
