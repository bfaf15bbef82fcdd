// What every function of the C API does at the border: it checks the caller's pointers and counts, and turns any
// exception into a status.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "base/shape.h"
#include "tensormill/c_api.h"

struct TF_Status {
  TF_Code code = TF_OK;
  std::string message;
  std::map<std::string, std::string> payloads;
};

namespace tensormill::c_api {

void report_current_error(TF_Status* status) noexcept;

// Gives what `body` gives. If it throws, that is zero or null, and `status`, unless it is null, says why.
template <typename Body>
std::invoke_result_t<Body> guarded(TF_Status* status, Body body) noexcept {
  if (status != nullptr && status->code != TF_OK) TF_SetStatus(status, TF_OK, "");
  try {
    return body();
  } catch (...) {
    report_current_error(status);
    if constexpr (!std::is_void_v<std::invoke_result_t<Body>>) return {};
  }
}

// For the functions that have no status.
template <typename Body>
std::invoke_result_t<Body> or_zero(Body body) noexcept {
  return guarded(nullptr, body);
}

// In all that follow, `what` names the argument for an error.

[[noreturn]] void throw_null(const char* what);
[[noreturn]] void throw_negative(int64_t count, const char* what);

inline void check_array(const void* items, int64_t count, const char* what) {
  if (count < 0) throw_negative(count, what);
  if (count > 0 && items == nullptr) throw_null(what);
}

template <typename T>
T& required(T* pointer, const char* what) {
  if (pointer == nullptr) throw_null(what);
  return *pointer;
}

template <typename T>
std::span<T> array_of(T* items, int64_t count, const char* what) {
  check_array(items, count, what);
  return {items, static_cast<size_t>(count)};
}

std::string text_of(const char* text, const char* what);
std::string_view bytes_of(const void* bytes, size_t length, const char* what);
std::string_view bytes_of(const TF_Buffer* buffer, const char* what);

// A rank of -1 is unknown, and so is an extent of -1.
Shape shape_from(const int64_t* dims, int rank);

// A buffer that the caller passes to be filled must be empty, since nothing says who would free what it holds.
TF_Buffer& empty_buffer(TF_Buffer* buffer);
void fill_buffer(TF_Buffer* buffer, std::string_view bytes);
TF_Buffer* new_buffer(std::string_view bytes);

}  // namespace tensormill::c_api
