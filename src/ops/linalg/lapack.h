// Calls of LAPACK, in double precision. Any thread may make them.
//
// The library is opened on first use, because some builds of it start threads as they load.
#pragma once

#include <complex>
#include <mutex>
#include <type_traits>

#define LAPACK_COMPLEX_CPP
#define HAVE_LAPACK_CONFIG_H
#include <lapacke.h>

// `TENSORMILL_LAPACK(T, dgetrf, zgetrf)(m, n, ...)` calls the routine for T, which is double or complex, on
// column-major matrices. It gives the routine's `info`, which is positive if the matrix is unsuitable.
#define TENSORMILL_LAPACK(T, real, complex)                                                                  \
  ::tensormill::ops::lapack_routine<                                                                         \
      std::conditional_t<std::is_same_v<T, double>, decltype(LAPACKE_##real), decltype(LAPACKE_##complex)>>( \
      [] { return std::is_same_v<T, double> ? "LAPACKE_" #real : "LAPACKE_" #complex; })

namespace tensormill::ops {

void* lapack_symbol(const char* name);

// Throws for a negative `info`.
int checked_info(const char* name, int info);

// Holds a lock only if the library is not safe for two threads at once.
std::unique_lock<std::mutex> lapack_turn();

// The name comes from a lambda, so that each use has its own instance of this template, and looks its symbol up once.
template <typename Routine, typename Name>
auto lapack_routine(Name name) {
  static auto* const routine = reinterpret_cast<Routine*>(lapack_symbol(name()));
  return [name](auto... arguments) {
    const std::unique_lock turn = lapack_turn();
    return checked_info(name(), routine(LAPACK_COL_MAJOR, arguments...));
  };
}

}  // namespace tensormill::ops
