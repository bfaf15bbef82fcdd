// Reads the attributes of the caller's operations. These throw for one that is missing, or is of another type.
#pragma once

#include <string_view>
#include <variant>

#include "c_api/graphs.h"

namespace tensormill::c_api {

// A copy, which shares the value: a loop's attributes are replaced when it is differentiated.
Attr attr_of(const TF_Operation* op, const char* name);

Error wrong_kind(const TF_Operation* op, const char* name, std::string_view wanted);

template <typename T>
T value_of(const TF_Operation* op, const char* name) {
  const Attr attr = attr_of(op, name);
  if (const T* const value = std::get_if<T>(&attr.variant())) return *value;
  throw wrong_kind(op, name, name_of(Attr(T()).kind()));
}

}  // namespace tensormill::c_api
