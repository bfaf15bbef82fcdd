// How the engine's values look in Python:
//
//   DType   the number of tensorflow.DataType
//   Dims    a list of integers
//   Shape   None, or a sequence of integers and Nones
//   Tensor  a NumPy array, copied on the way in; None for no tensor
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "python/arrays.h"

namespace nanobind::detail {

template <>
struct type_caster<tensormill::Dims> : list_caster<tensormill::Dims, int64_t> {};

// A caster for T, from Rules::load(handle, T&) and Rules::store(T), which may throw as a caster may not.
template <typename T, typename Rules>
struct throwing_caster {
  NB_TYPE_CASTER(T, Rules::kName)

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      return Rules::load(source, value);
    } catch (...) {
      return false;
    }
  }

  static handle from_cpp(T source, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      return Rules::store(std::move(source)).release();
    } catch (python_error& error) {
      error.restore();
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    }
    return {};
  }
};

struct dtype_rules {
  static constexpr auto kName = const_name("int");

  static bool load(handle source, tensormill::DType& dtype) {
    dtype = tensormill::dtype_numbered(cast<int>(source));
    return true;
  }
  static object store(tensormill::DType dtype) {
    return dtype == tensormill::DType::kInvalid ? object(none()) : int_(static_cast<int>(dtype));
  }
};

struct shape_rules {
  static constexpr auto kName = const_name("collections.abc.Sequence[int | None] | None");

  static bool load(handle source, tensormill::Shape& shape) {
    if (source.is_none()) {
      shape = {};
      return true;
    }
    tensormill::Dims dims;
    for (handle extent : source) dims.push_back(extent.is_none() ? tensormill::kUnknown : cast<int64_t>(extent));
    shape = std::move(dims);
    return true;
  }
  static object store(const tensormill::Shape& shape) {
    if (!shape.has_rank()) return none();
    list extents;
    for (int64_t extent : shape.dims()) extents.append(extent == tensormill::kUnknown ? object(none()) : int_(extent));
    return extents;
  }
};

struct tensor_rules {
  static constexpr auto kName = const_name("typing.Any");

  static bool load(handle source, tensormill::Tensor& tensor) {
    tensor = tensormill::python::copy_array(source);
    return static_cast<bool>(tensor);
  }
  static object store(tensormill::Tensor tensor) {
    return tensor ? tensormill::python::to_numpy(std::move(tensor)) : object(none());
  }
};

template <>
struct type_caster<tensormill::DType> : throwing_caster<tensormill::DType, dtype_rules> {};
template <>
struct type_caster<tensormill::Shape> : throwing_caster<tensormill::Shape, shape_rules> {};
template <>
struct type_caster<tensormill::Tensor> : throwing_caster<tensormill::Tensor, tensor_rules> {};

}  // namespace nanobind::detail
