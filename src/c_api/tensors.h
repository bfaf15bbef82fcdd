// TF_Tensor, and its conversion to and from the engine's tensors. Copies of one share its elements.
#pragma once

#include <memory>

#include "base/tensor.h"
#include "c_api/border.h"

struct TF_Tensor {
  TF_DataType type;
  tensormill::Dims dims;
  void* data = nullptr;
  size_t bytes = 0;

  // One of these keeps `data` alive. A resource or a variant has only the first, and no data.
  tensormill::Tensor storage;
  std::shared_ptr<void> other_owner;
};

namespace tensormill::c_api {

// Numbers are borrowed where they lie, and strings are copied. Throws if the bytes do not fit the type and shape.
Tensor from_c(const TF_Tensor* tensor);

// The caller may write it, so it takes over the elements only if nothing else can see them.
std::unique_ptr<TF_Tensor> to_c(Tensor tensor);

}  // namespace tensormill::c_api
