#include "c_api/tensors.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "base/memory.h"
#include "base/parallel_ranges.h"
#include "c_api/strings.h"
#include "formats/tensor_proto.h"

namespace tensormill::c_api {
namespace {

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

// Overwrites `strings`, in the blocks that they have unless those are far too large. Gives the bytes that they then
// hold.
size_t copy_strings(const TF_Tensor& tensor, const Tensor& strings) {
  constexpr size_t kSlack = 64;
  std::atomic<size_t> total = strings.bytes();
  parallel_ranges(strings.size(), kLeastStringsOfTask, [&](int64_t begin, int64_t end) {
    const auto* element = static_cast<const TF_TString*>(tensor.data) + begin;
    size_t held = 0;
    for (std::string& string : strings.elements<std::string>().subspan(begin, end - begin)) {
      const size_t size = tstring::size(*element);
      if (tstring::type(*element) == TF_TSTR_SMALL && size > tstring::kSmallCapacity) {
        throw invalid_argument("An element of a string tensor is no TF_TString. Start each with TF_StringInit");
      }
      if (string.capacity() > 2 * size + kSlack) std::string().swap(string);
      string.clear();
      string += bytes_of(tstring::data(*element++), size, "bytes of a string");
      held += string.capacity();
    }
    total += held;
  });
  return total;
}

// Views of the engine's strings would save a copy, but a copy of a view is a view, and might outlive the tensor.
std::unique_ptr<TF_Tensor> strings_to_c(const Tensor& strings) {
  const int64_t count = strings.size();
  auto* const first = new TF_TString[count];
  std::atomic<bool> is_whole = true;  // Nothing throws until every element is fit to destroy.
  parallel_ranges(count, kLeastStringsOfTask, [&, is_spent = strings.is_sole_owner()](int64_t begin, int64_t end) {
    TF_TString* element = first + begin;
    for (std::string& string : strings.elements<std::string>().subspan(begin, end - begin)) {
      if (!tstring::construct(*element++, string.data(), string.size())) is_whole = false;
      if (is_spent && string.capacity() > std::string().capacity())
        std::string().swap(string);  // The next copy may get its block.
    }
  });
  // Each thread frees the blocks that it made, which malloc does several times as fast as another's.
  const std::shared_ptr<void> owner(first, [count](TF_TString* elements) {
    parallel_ranges(count, kLeastStringsOfTask, [&](int64_t begin, int64_t end) {
      std::for_each(elements + begin, elements + end, tstring::destroy);
    });
    delete[] elements;
  });
  if (!is_whole) throw resource_exhausted("Out of memory when copying a string");
  return std::make_unique<TF_Tensor>(
      TF_Tensor{TF_STRING, strings.dims(), first, count * sizeof(TF_TString), {}, owner});
}

}  // namespace

Tensor from_c(const TF_Tensor* tensor) {
  const DType dtype = dtype_numbered(required(tensor, "tensor").type);
  check_fits(tensor->type, tensor->dims, tensor->bytes);
  if (kPlainTypes.contains(dtype)) return Tensor::borrow(dtype, tensor->dims, tensor->data);
  if (dtype == DType::kString) {
    Tensor strings(dtype, tensor->dims);
    copy_strings(*tensor, strings);
    return strings;
  }
  if (tensor->storage.dtype() != dtype) {
    throw invalid_argument("A {} tensor cannot be made from bytes. It can only be fetched", to_string(dtype));
  }
  return tensor->storage.reshaped(tensor->dims);
}

Tensor FeedConverter::from_c(const TF_Tensor* tensor, size_t place) {
  if (required(tensor, "tensor").type != TF_STRING || tensor->bytes < kFewestBytes) return c_api::from_c(tensor);
  check_fits(tensor->type, tensor->dims, tensor->bytes);
  Tensor strings = take(place, tensor->dims);
  if (const size_t bytes = copy_strings(*tensor, strings); bytes <= kMostBytes) {
    const std::lock_guard lock(mutex_);
    if (place >= spares_.size()) spares_.resize(place + 1);
    if (!spares_[place].strings && bytes_ + bytes <= kMostBytes) {
      spares_[place] = {strings, bytes};
      bytes_ += bytes;
    }
  }
  return strings;
}

Tensor FeedConverter::take(size_t place, const Dims& dims) {
  Spare spare;
  if (const std::lock_guard lock(mutex_); place < spares_.size()) {
    spare = std::exchange(spares_[place], {});
    bytes_ -= spare.bytes;
  }
  // A queue or a variable may still hold it, or a step on another thread.
  if (!spare.strings.is_sole_owner()) return {DType::kString, dims};
  const Tensor last = spare.strings;  // Changing the count of owners orders this thread after the last of the others.
  if (last.size() == element_count(dims)) return last.reshaped(dims);
  Tensor strings(DType::kString, dims);
  std::ranges::swap_ranges(strings.elements<std::string>(), last.elements<std::string>());
  return strings;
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
