#include "c_api/tensors.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/memory.h"
#include "base/parallel_ranges.h"
#include "formats/tensor_proto.h"

namespace tensormill::c_api {
namespace {

constexpr int64_t kLeastStringsOfTask = 1024;

size_t element_size(TF_DataType type) { return type == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(type); }

bool is_aligned(const void* data, size_t alignment) { return reinterpret_cast<uintptr_t>(data) % alignment == 0; }

// What a load or store of one element needs. Nothing in the engine asks more of a feed.
size_t alignment_of(TF_DataType type) { return std::clamp<size_t>(element_size(type), 1, alignof(int64_t)); }

Dims exact_dims(const int64_t* dims, int rank) {
  const Shape shape = shape_from(dims, rank);
  if (!shape.is_known()) throw invalid_argument("A tensor cannot have the shape {}", to_string(shape));
  return shape.dims();
}

size_t bytes_needed(TF_DataType type, const Dims& dims) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(element_count(dims), element_size(type), &bytes)) {
    throw invalid_argument("A tensor of shape {} is too large", to_string(dims));
  }
  return bytes;
}

void check_fits(TF_DataType type, const Dims& dims, size_t bytes) {
  if (const size_t needed = bytes_needed(type, dims); bytes < needed) {
    throw invalid_argument("A tensor of shape {} needs {} bytes, but has {}", to_string(dims), needed, bytes);
  }
}

std::unique_ptr<TF_Tensor> allocate_tensor(TF_DataType type, Dims dims, size_t bytes) {
  check_fits(type, dims, bytes);
  Tensor storage(DType::kUInt8, {static_cast<int64_t>(bytes)});
  if (type == TF_STRING) std::memset(storage.data(), 0, bytes);
  return std::make_unique<TF_Tensor>(TF_Tensor{type, std::move(dims), storage.data(), bytes, storage});
}

Tensor strings_from_c(const TF_Tensor& tensor) {
  Tensor strings(DType::kString, tensor.dims);
  parallel_ranges(strings.size(), kLeastStringsOfTask, [&](int64_t begin, int64_t end) {
    const auto* element = static_cast<const TF_TString*>(tensor.data) + begin;
    for (std::string& string : strings.elements<std::string>().subspan(begin, end - begin)) {
      const size_t size = TF_StringGetSize(element);
      if (TF_StringGetType(element) == TF_TSTR_SMALL && size > TF_StringGetCapacity(element)) {
        throw invalid_argument("An element of a string tensor is no TF_TString. Start each with TF_StringInit");
      }
      string = std::string(bytes_of(TF_StringGetDataPointer(element++), size, "bytes of a string"));
    }
  });
  return strings;
}

// Views of the engine's strings would save a copy, but a copy of a view is a view, and might outlive the tensor.
std::unique_ptr<TF_Tensor> strings_to_c(const Tensor& strings) {
  const int64_t count = strings.size();
  const std::shared_ptr<TF_TString> elements(new TF_TString[count](), [count](TF_TString* first) {
    std::for_each_n(first, count, [](TF_TString& element) { TF_StringDealloc(&element); });
    delete[] first;
  });
  parallel_ranges(count, kLeastStringsOfTask, [&](int64_t begin, int64_t end) {
    TF_TString* element = elements.get() + begin;
    for (const std::string& string : strings.elements<std::string>().subspan(begin, end - begin)) {
      TF_StringCopy(element, string.data(), string.size());
      if (TF_StringGetSize(element++) != string.size()) throw resource_exhausted("Out of memory when copying a string");
    }
  });
  return std::make_unique<TF_Tensor>(
      TF_Tensor{TF_STRING, strings.dims(), elements.get(), count * sizeof(TF_TString), {}, elements});
}

}  // namespace

Tensor from_c(const TF_Tensor* tensor) {
  const DType dtype = dtype_numbered(required(tensor, "tensor").type);
  check_fits(tensor->type, tensor->dims, tensor->bytes);
  if (kPlainTypes.contains(dtype)) return Tensor::borrow(dtype, tensor->dims, tensor->data);
  if (dtype == DType::kString) return strings_from_c(*tensor);
  if (tensor->storage.dtype() != dtype) {
    throw invalid_argument("A {} tensor cannot be made from bytes. It can only be fetched", to_string(dtype));
  }
  return tensor->storage.reshaped(tensor->dims);
}

std::unique_ptr<TF_Tensor> to_c(Tensor tensor) {
  if (tensor.dtype() == DType::kString) return strings_to_c(tensor);
  const bool is_plain = kPlainTypes.contains(tensor.dtype());
  if (is_plain && !tensor.is_sole_owner()) tensor = tensor.clone();
  return std::make_unique<TF_Tensor>(static_cast<TF_DataType>(tensor.dtype()), tensor.dims(),
                                     is_plain ? tensor.data() : nullptr, is_plain ? tensor.bytes() : 0,
                                     std::move(tensor));
}

}  // namespace tensormill::c_api

using namespace tensormill;
using namespace tensormill::c_api;

size_t TF_DataTypeSize(TF_DataType type) {
  switch (type) {
    case TF_QINT8:
    case TF_QUINT8: return 1;
    case TF_QINT16:
    case TF_QUINT16: return 2;
    case TF_QINT32: return 4;
    default:
      return or_zero([&] {
        const DType dtype = dtype_numbered(type);
        return kPlainTypes.contains(dtype) ? size_of(dtype) : 0;
      });
  }
}

TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int rank, void* data, size_t length,
                        void (*deallocator)(void*, size_t, void*), void* argument) {
  return or_zero([&] {
    // First, so that every way out calls the deallocator.
    std::shared_ptr<void> owner(data, [=](void*) {
      if (deallocator != nullptr) deallocator(data, length, argument);
    });
    Dims extents = exact_dims(dims, rank);
    const std::string_view bytes = bytes_of(data, length, "data");
    check_fits(type, extents, length);
    if (is_aligned(data, alignment_of(type))) return new TF_Tensor{type, std::move(extents), data, length, {}, owner};

    std::unique_ptr<TF_Tensor> copy = allocate_tensor(type, std::move(extents), length);
    bytes.copy(static_cast<char*>(copy->data), length);
    if (type == TF_STRING) copy->other_owner = std::move(owner);  // The copied elements point to the same blocks.
    return copy.release();
  });
}

TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int rank, size_t length) {
  return or_zero([&] { return allocate_tensor(type, exact_dims(dims, rank), length).release(); });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }

TF_DataType TF_TensorType(const TF_Tensor* tensor) { return tensor != nullptr ? tensor->type : TF_DataType(); }
int TF_NumDims(const TF_Tensor* tensor) { return tensor != nullptr ? static_cast<int>(tensor->dims.size()) : 0; }
size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor != nullptr ? tensor->bytes : 0; }
void* TF_TensorData(const TF_Tensor* tensor) { return tensor != nullptr ? tensor->data : nullptr; }
size_t TF_TensorDefaultAlignment() { return kAlignment; }
bool TF_TensorIsAligned(const TF_Tensor* tensor) { return is_aligned(TF_TensorData(tensor), kAlignment); }

int64_t TF_Dim(const TF_Tensor* tensor, int axis) {
  return axis >= 0 && axis < TF_NumDims(tensor) ? tensor->dims[axis] : kUnknown;
}

int64_t TF_TensorElementCount(const TF_Tensor* tensor) {
  return or_zero([&] { return element_count(required(tensor, "tensor").dims); });
}

TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  return tensor != nullptr && tensor->storage.is_sole_owner() ? tensor : nullptr;
}

void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int rank) {
  or_zero([&] { required(tensor, "tensor").dims = exact_dims(dims, rank); });
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to, const int64_t* dims, int rank,
                          TF_Status* status) {
  guarded(status, [&] {
    TF_Tensor view = required(from, "tensor to read");
    if (TF_DataTypeSize(view.type) == 0 || TF_DataTypeSize(type) == 0) {
      throw invalid_argument("Only a tensor of numbers can be bitcast, and only to numbers");
    }
    const size_t bytes = bytes_needed(view.type, view.dims);
    view.type = type;
    view.dims = exact_dims(dims, rank);
    if (const size_t needed = bytes_needed(type, view.dims); needed != bytes) {
      throw invalid_argument("Cannot bitcast {} bytes to a tensor of shape {} that takes {}", bytes,
                             to_string(view.dims), needed);
    }
    if (!is_aligned(view.data, alignment_of(type))) throw invalid_argument("The data is not aligned for its new type");
    required(to, "tensor to set") = std::move(view);
  });
}

void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status) {
  guarded(status,
          [&] { required(to, "tensor to set") = std::move(*to_c(parse_tensor(bytes_of(from, "TensorProto")))); });
}
