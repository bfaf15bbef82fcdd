// Reads serialized Example and SequenceExample messages in place, without building them. Everything here views the
// caller's bytes, and throws kInvalidArgument where they are malformed. Any thread may call it.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <string_view>

#include "base/tensor.h"

namespace tensormill {

class Feature {
 public:
  Feature() = default;  // An absent one.
  explicit Feature(std::string_view serialized);

  // kString, kFloat32 or kInt64; kInvalid if it holds no list.
  DType dtype() const { return dtype_; }
  int64_t size() const { return size_; }

  // Writes the values to a tensor of their dtype, which has room for them from `index` on.
  void copy_to(const Tensor& tensor, int64_t index) const;

 private:
  std::string_view lists_;
  int64_t size_ = 0;
  DType dtype_ = DType::kInvalid;
};

// If a name comes twice, the later value is the one that counts.
using EntryVisitor = absl::FunctionRef<void(std::string_view name, std::string_view serialized)>;

// The Features of an Example, or of a SequenceExample's context.
void for_each_feature(std::string_view example, EntryVisitor visit);

// The FeatureLists of a SequenceExample, and the Features of one of those.
void for_each_feature_list(std::string_view sequence_example, EntryVisitor visit);
void for_each_step(std::string_view feature_list, absl::FunctionRef<void(Feature)> visit);

}  // namespace tensormill
