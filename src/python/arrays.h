// NumPy arrays as tensors and back. Strings are object arrays of bytes, and bfloat16 is that of ml_dtypes. Everything
// here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include "base/tensor.h"

namespace tensormill::python {

void import_numpy();

// A view of `value` if it is an array that already lies in memory as a tensor of `dtype` would; otherwise no tensor.
// It is valid for as long as the array lives.
// An array of bytes objects is copied.
Tensor borrow_array(nanobind::handle value, DType dtype);

// A copy of an array of any layout, or no tensor if `value` is no array or has no matching dtype.
Tensor copy_array(nanobind::handle value);

// A writable array, which takes over the elements if nothing else can see them. Rank 0 gives a NumPy scalar or bytes.
nanobind::object to_numpy(Tensor tensor);

}  // namespace tensormill::python
