// TF_Tensor, and its conversion to and from the engine's tensors. Copies of one share its elements.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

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

// from_c for a session's feeds. To allocate and free a string costs several times as much as to copy it, so this keeps
// the strings of one step and writes the next step's over them. Any thread may call it.
class FeedConverter {
 public:
  Tensor from_c(const TF_Tensor* tensor, size_t place);

 private:
  static constexpr size_t kFewestBytes = 16 * sizeof(TF_TString);  // Fewer strings do not repay the lock.
  static constexpr size_t kMostBytes = size_t{16} << 20;           // Kept in all.

  struct Spare {
    Tensor strings;
    size_t bytes = 0;
  };

  Tensor take(size_t place, const Dims& dims);

  std::mutex mutex_;
  std::vector<Spare> spares_;  // By their place among the feeds.
  size_t bytes_ = 0;
};

// The caller may write it, so it takes over the elements only if nothing else can see them.
std::unique_ptr<TF_Tensor> to_c(Tensor tensor);

}  // namespace tensormill::c_api
