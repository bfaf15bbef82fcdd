// Tensors and shapes to and from their messages. Any thread may call these.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/shape.h"
#include "base/tensor.h"

namespace tensorflow {
class TensorProto;
class TensorShapeProto;
}  // namespace tensorflow

namespace tensormill {

inline constexpr uint64_t kMaxExpandedBytes = uint64_t{16} << 30;

// These throw kInvalidArgument for a message that contradicts itself, and kResourceExhausted for one that stands for
// more than kMaxExpandedBytes.
Shape from_proto(const tensorflow::TensorShapeProto& proto);
Tensor from_proto(const tensorflow::TensorProto& proto);

// The same, but it borrows the message's elements where they lie as a tensor's do.
Tensor borrow_from_proto(const tensorflow::TensorProto& proto);

// The number of elements in the list for its dtype, which may be fewer than its shape has.
int64_t listed_element_count(const tensorflow::TensorProto& proto);

// These fill an empty message. A tensor whose elements are all alike takes the room of one; any other must be under the
// 2 GB that a message can hold.
void to_proto(const Shape& shape, tensorflow::TensorShapeProto& proto);
void to_proto(const Tensor& tensor, tensorflow::TensorProto& proto);

// With every element written out: in the list for its dtype, or else, but for strings, in `tensor_content`.
enum class ElementForm : uint8_t { kListed, kPacked };
void to_proto(const Tensor& tensor, ElementForm form, tensorflow::TensorProto& proto);

// A tensor's message as bytes.
std::string serialize_tensor(const Tensor& tensor);
Tensor parse_tensor(std::string_view serialized);

}  // namespace tensormill
