#include "python/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include <cstring>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace tensormill::python {
namespace {

namespace nb = nanobind;

// Up to this size, copying a result costs less than making an object to own its elements.
constexpr size_t kLargestCopiedBytes = 512;

struct NumPyType {
  DType dtype;
  int number;
};

constexpr NumPyType kNumPyTypes[] = {
    {DType::kFloat32, NPY_FLOAT32},     {DType::kInt32, NPY_INT32},
    {DType::kInt64, NPY_INT64},         {DType::kFloat64, NPY_FLOAT64},
    {DType::kBool, NPY_BOOL},           {DType::kUInt8, NPY_UINT8},
    {DType::kInt8, NPY_INT8},           {DType::kInt16, NPY_INT16},
    {DType::kUInt16, NPY_UINT16},       {DType::kUInt32, NPY_UINT32},
    {DType::kUInt64, NPY_UINT64},       {DType::kFloat16, NPY_FLOAT16},
    {DType::kComplex64, NPY_COMPLEX64}, {DType::kComplex128, NPY_COMPLEX128},
    {DType::kString, NPY_OBJECT},       {DType::kInt64, NPY_LONGLONG},
    {DType::kUInt64, NPY_ULONGLONG},
};

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle value) { return reinterpret_cast<PyArrayObject*>(value.ptr()); }

DType dtype_of_array(PyArrayObject* array) {
  for (const auto [dtype, number] : kNumPyTypes) {
    if (number == PyArray_TYPE(array)) return dtype;
  }
  const std::string_view name = PyArray_DESCR(array)->typeobj->tp_name;
  return name.ends_with("bfloat16") ? DType::kBFloat16 : DType::kInvalid;
}

// A new reference.
PyArray_Descr* descriptor_of(DType wanted) {
  for (const auto [dtype, number] : kNumPyTypes) {
    if (dtype == wanted) return PyArray_DescrFromType(number);
  }
  if (wanted != DType::kBFloat16) throw unimplemented("A {} tensor has no NumPy value", to_string(wanted));
  const nb::object type = nb::module_::import_("ml_dtypes").attr("bfloat16");
  return PyArray_DescrFromTypeObject(type.ptr());
}

Dims dims_of(PyArrayObject* array) { return {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)}; }

// With no `data`, NumPy allocates the elements.
nb::object new_array(const Tensor& like, void* data) {
  static_assert(sizeof(npy_intp) == sizeof(int64_t));
  return checked(PyArray_NewFromDescr(&PyArray_Type, descriptor_of(like.dtype()), like.rank(),
                                      reinterpret_cast<const npy_intp*>(like.dims().data()), nullptr, data,
                                      data == nullptr ? 0 : NPY_ARRAY_CARRAY, nullptr));
}

nb::object strings_to_numpy(const Tensor& tensor) {
  const auto bytes = [&](int64_t index) {
    const std::string& element = tensor.data<std::string>()[index];
    return nb::bytes(element.data(), element.size());
  };
  if (tensor.rank() == 0) return bytes(0);
  nb::object array = new_array(tensor, nullptr);
  auto* items = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (int64_t i = 0; i < tensor.size(); ++i) Py_XDECREF(std::exchange(items[i], bytes(i).release().ptr()));
  return array;
}

Tensor strings_from_numpy(PyArrayObject* array) {
  Tensor tensor(DType::kString, dims_of(array));
  auto* const* items = static_cast<PyObject**>(PyArray_DATA(array));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (items[i] == nullptr || !PyBytes_Check(items[i])) return {};
    tensor.data<std::string>()[i].assign(PyBytes_AS_STRING(items[i]), PyBytes_GET_SIZE(items[i]));
  }
  return tensor;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

Tensor borrow_array(nb::handle value, DType dtype) {
  if (!PyArray_Check(value.ptr()) || !(kPlainTypes.contains(dtype) || dtype == DType::kString)) return {};
  PyArrayObject* array = as_array(value);
  if (!PyArray_ISCARRAY_RO(array) || dtype_of_array(array) != dtype) return {};
  if (dtype == DType::kString) return strings_from_numpy(array);
  return Tensor::borrow(dtype, dims_of(array), PyArray_DATA(array));
}

Tensor copy_array(nb::handle value) {
  if (!PyArray_Check(value.ptr())) return {};
  const DType dtype = dtype_of_array(as_array(value));
  if (dtype == DType::kInvalid) return {};
  if (dtype == DType::kString)
    return strings_from_numpy(as_array(checked(PyArray_NewCopy(as_array(value), NPY_CORDER))));
  Tensor tensor(dtype, dims_of(as_array(value)));
  if (PyArray_CopyInto(as_array(new_array(tensor, tensor.data())), as_array(value)) < 0) throw nb::python_error();
  return tensor;
}

nb::object to_numpy(Tensor tensor) {
  if (tensor.dtype() == DType::kString) return strings_to_numpy(tensor);
  if (tensor.rank() == 0) {
    PyArray_Descr* descriptor = descriptor_of(tensor.dtype());
    const nb::object keep = nb::steal(reinterpret_cast<PyObject*>(descriptor));
    return checked(PyArray_Scalar(tensor.data(), descriptor, nullptr));
  }
  if (!tensor.is_sole_owner() || tensor.bytes() <= kLargestCopiedBytes) {
    nb::object array = new_array(tensor, nullptr);
    if (tensor.size() > 0) std::memcpy(PyArray_DATA(as_array(array)), tensor.data(), tensor.bytes());
    return array;
  }
  nb::object array = new_array(tensor, tensor.data());
  nb::capsule owner(new Tensor(std::move(tensor)), [](void* owned) noexcept { delete static_cast<Tensor*>(owned); });
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace tensormill::python
