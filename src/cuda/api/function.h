// A function of one of NVIDIA's libraries, found by name.
//
// The headers in this folder declare the little that we use of each library, so that building needs no toolkit. They
// keep NVIDIA's names, by which tests/python/test_cuda_declarations.py compares them with NVIDIA's own headers.
#pragma once

#include <concepts>

#include "cuda/installation.h"

namespace tensormill::cuda {

template <typename Signature>
class Function;

template <typename Result, typename... Args>
class Function<Result(Args...)> {
 public:
  Function(const Library& library, const char* symbol)
      : symbol_(symbol), address_(reinterpret_cast<Result (*)(Args...)>(library.symbol(symbol))) {}

  // Throws unless the status is success.
  void operator()(Args... args) const { check(unchecked(args...)); }

  Result unchecked(Args... args) const { return address_(args...); }

  void check(std::same_as<Result> auto status) const {
    if (status != Result{}) throw failure(status, symbol_);
  }

 private:
  const char* symbol_;
  Result (*address_)(Args...);
};

}  // namespace tensormill::cuda
