#include "formats/tensor_proto.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/dtype_dispatch.h"
#include "base/memory.h"
#include "tensormill/tensor.pb.h"

namespace tensormill {
namespace {

using tensorflow::TensorProto;

// A few bytes can stand for any number of equal elements.
void check_expansion(int64_t count, size_t element_bytes) {
  const uint64_t limit = std::min<uint64_t>(kMaxExpandedBytes, memory_limit());
  if (element_bytes > 0 && count > limit / element_bytes) {
    throw resource_exhausted(
        "Out of memory: a TensorProto stands for {} elements of {} bytes, but the limit is {} bytes", count,
        element_bytes, limit);
  }
}

// The accessors of the field that lists elements of type T: one to read, one to write.
template <typename T>
auto list_field() {
  const auto field = []<typename List>(const List& (TensorProto::*read)() const, List* (TensorProto::*write)()) {
    return std::pair(read, write);
  };
  if constexpr (std::is_same_v<T, float>) {
    return field(&TensorProto::float_val, &TensorProto::mutable_float_val);
  } else if constexpr (std::is_same_v<T, double>) {
    return field(&TensorProto::double_val, &TensorProto::mutable_double_val);
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return field(&TensorProto::scomplex_val, &TensorProto::mutable_scomplex_val);
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return field(&TensorProto::dcomplex_val, &TensorProto::mutable_dcomplex_val);
  } else if constexpr (HalfPrecision<T>) {
    return field(&TensorProto::half_val, &TensorProto::mutable_half_val);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return field(&TensorProto::string_val, &TensorProto::mutable_string_val);
  } else if constexpr (std::is_same_v<T, bool>) {
    return field(&TensorProto::bool_val, &TensorProto::mutable_bool_val);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return field(&TensorProto::int64_val, &TensorProto::mutable_int64_val);
  } else if constexpr (std::is_same_v<T, uint32_t>) {
    return field(&TensorProto::uint32_val, &TensorProto::mutable_uint32_val);
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return field(&TensorProto::uint64_val, &TensorProto::mutable_uint64_val);
  } else {
    return field(&TensorProto::int_val, &TensorProto::mutable_int_val);
  }
}

template <typename T>
void read_list(const TensorProto& proto, std::span<T> elements) {
  const auto& list = (proto.*list_field<T>().first)();
  constexpr int kParts = Complex<T> ? 2 : 1;
  const int count = list.size() / kParts;
  if (count > std::ssize(elements) || list.size() % kParts != 0) {
    throw invalid_argument("A TensorProto of {} elements lists {} values", elements.size(), list.size());
  }
  for (int i = 0; i < count; ++i) {
    if constexpr (Complex<T>) {
      elements[i] = {list[2 * i], list[2 * i + 1]};
    } else if constexpr (HalfPrecision<T>) {
      elements[i].bits = static_cast<uint16_t>(list[i]);
    } else {
      elements[i] = static_cast<T>(list[i]);
    }
  }
  if constexpr (std::is_same_v<T, std::string>) {
    if (count > 0) check_expansion(std::ssize(elements) - count, elements[count - 1].size());
  }
  std::ranges::fill(elements.subspan(count), count == 0 ? T() : elements[count - 1]);
}

template <typename T>
void write_list(std::span<T> elements, TensorProto& proto) {
  auto& list = *(proto.*list_field<T>().second)();
  if constexpr (std::is_arithmetic_v<T>) return list.Add(elements.data(), elements.data() + elements.size());
  for (const T& element : elements) {
    if constexpr (Complex<T>) {
      list.Add(element.real());
      list.Add(element.imag());
    } else if constexpr (HalfPrecision<T>) {
      list.Add(element.bits);
    } else {
      list.Add(T(element));
    }
  }
}

bool is_uniform(const Tensor& tensor) {
  const size_t step = size_of(tensor.dtype());
  return tensor.size() > 0 && std::memcmp(tensor.data(), tensor.data<char>() + step, tensor.bytes() - step) == 0;
}

Error no_message_for(DType dtype) { return unimplemented("A TensorProto cannot hold a {} tensor", to_string(dtype)); }

}  // namespace

Shape from_proto(const tensorflow::TensorShapeProto& proto) {
  if (proto.unknown_rank()) return {};
  Dims dims;
  for (const auto& dim : proto.dim()) dims.push_back(dim.size());
  return dims;
}

void to_proto(const Shape& shape, tensorflow::TensorShapeProto& proto) {
  proto.set_unknown_rank(!shape.has_rank());
  for (const int64_t extent : shape.dims()) proto.add_dim()->set_size(extent);
}

Tensor from_proto(const TensorProto& proto) {
  const DType dtype = dtype_numbered(proto.dtype());
  const Shape shape = from_proto(proto.tensor_shape());
  if (!shape.is_known()) throw invalid_argument("A TensorProto has the partly unknown shape {}", to_string(shape));

  const std::string& content = proto.tensor_content();
  if (!content.empty()) {
    if (!kPlainTypes.contains(dtype)) throw unimplemented("A TensorProto holds packed {} elements", to_string(dtype));
    if (content.size() % size_of(dtype) != 0 || content.size() / size_of(dtype) != shape.size()) {
      throw invalid_argument("A {} TensorProto of shape {} holds {} bytes", to_string(dtype), to_string(shape),
                             content.size());
    }
    Tensor tensor(dtype, shape.dims());
    std::memcpy(tensor.data(), content.data(), content.size());
    if (dtype == DType::kBool) {
      for (uint8_t& byte : tensor.elements<uint8_t>()) byte = static_cast<uint8_t>(byte != 0);
    }
    return tensor;
  }

  check_expansion(shape.size(), size_of(dtype));
  Tensor tensor(dtype, shape.dims());
  dispatch(dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_same_v<T, Handle>) {
      throw no_message_for(dtype);
    } else {
      read_list(proto, tensor.elements<T>());
    }
  });
  return tensor;
}

Tensor borrow_from_proto(const TensorProto& proto) {
  const DType dtype = dtype_numbered(proto.dtype());
  const Shape shape = from_proto(proto.tensor_shape());
  const int64_t size = shape.size();
  const std::string& content = proto.tensor_content();
  const void* data = dispatch(dtype, [&]<typename T>(std::type_identity<T>) -> const void* {
    const auto& list = (proto.*list_field<T>().first)();
    if (size <= 0 || !kNumberTypes.contains(dtype)) return nullptr;
    if (content.size() % sizeof(T) == 0 && content.size() / sizeof(T) == size) return content.data();
    if constexpr (std::is_same_v<decltype(list.data()), const T*>) {
      if (content.empty() && list.size() == size) return list.data();
    }
    return nullptr;
  });
  return data != nullptr ? Tensor::borrow(dtype, shape.dims(), data) : from_proto(proto);
}

int64_t listed_element_count(const TensorProto& proto) {
  return dispatch(dtype_numbered(proto.dtype()), [&]<typename T>(std::type_identity<T>) -> int64_t {
    return (proto.*list_field<T>().first)().size() / (Complex<T> ? 2 : 1);
  });
}

void to_proto(const Tensor& tensor, TensorProto& proto) {
  if (!kPlainTypes.contains(tensor.dtype()) || !is_uniform(tensor)) {
    return to_proto(tensor, ElementForm::kPacked, proto);
  }
  to_proto(Tensor::borrow(tensor.dtype(), {}, tensor.data()), ElementForm::kListed, proto);
  to_proto(Shape(tensor.dims()), *proto.mutable_tensor_shape());
}

void to_proto(const Tensor& tensor, ElementForm form, TensorProto& proto) {
  proto.set_dtype(static_cast<tensorflow::DataType>(tensor.dtype()));
  to_proto(Shape(tensor.dims()), *proto.mutable_tensor_shape());
  dispatch(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_same_v<T, Handle>) {
      throw no_message_for(tensor.dtype());
    } else if constexpr (std::is_same_v<T, std::string>) {
      write_list(tensor.elements<T>(), proto);
    } else if (tensor.bytes() > std::numeric_limits<int32_t>::max()) {
      throw invalid_argument("A tensor of {} bytes is over the 2 GB that a TensorProto can hold", tensor.bytes());
    } else if (form == ElementForm::kListed) {
      write_list(tensor.elements<T>(), proto);
    } else if (tensor.size() > 0) {
      proto.set_tensor_content(tensor.data(), tensor.bytes());
    }
  });
}

std::string serialize_tensor(const Tensor& tensor) {
  TensorProto proto;
  to_proto(tensor, proto);
  std::string serialized;
  if (!proto.SerializeToString(&serialized)) throw invalid_argument("A TensorProto cannot hold over 2 GB");
  return serialized;
}

Tensor parse_tensor(std::string_view serialized) {
  TensorProto proto;
  if (serialized.size() > std::numeric_limits<int32_t>::max() ||
      !proto.ParseFromArray(serialized.data(), static_cast<int>(serialized.size()))) {
    throw invalid_argument("Could not parse {} bytes as a TensorProto", serialized.size());
  }
  return from_proto(proto);
}

}  // namespace tensormill
