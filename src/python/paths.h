// A file's path in Python is a str, bytes or os.PathLike, and comes back as a str. Its bytes need not be UTF-8.
#pragma once

#include <string>

#include "python/casters.h"

namespace tensormill::python {

struct Path {
  std::string text;
};

}  // namespace tensormill::python

namespace nanobind::detail {

struct path_rules {
  static constexpr auto kName = io_name("str | bytes | os.PathLike[str]", "str");

  static bool load(handle source, tensormill::python::Path& path) {
    object given = steal(PyOS_FSPath(source.ptr()));
    if (given.is_valid() && isinstance<str>(given)) given = steal(PyUnicode_EncodeFSDefault(given.ptr()));
    if (!given.is_valid()) throw python_error();
    const auto encoded = borrow<bytes>(given);
    path.text.assign(encoded.c_str(), encoded.size());
    return true;
  }
  static object store(const tensormill::python::Path& path) {
    return steal(PyUnicode_DecodeFSDefaultAndSize(path.text.data(), std::ssize(path.text)));
  }
};

template <>
struct type_caster<tensormill::python::Path> : throwing_caster<tensormill::python::Path, path_rules> {};

}  // namespace nanobind::detail
