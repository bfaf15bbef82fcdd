// Writes and deletes checkpoints in TensorFlow's V2 format. Any thread may call these, even for one prefix, and so may
// any process if the store has locks.
//
// Whenever the process or the machine dies, the prefix holds the old checkpoint or the new one, in files that
// TensorFlow reads as they are. The next save in that directory removes whatever else was left.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/tensor.h"
#include "formats/checkpoint/slice.h"

namespace tensormill {

struct SavedTensor {
  std::string name;
  Tensor value;
  std::optional<TensorSlice> slice;  // The part of the tensor `name` that `value` is, if not all.
};

// Makes the prefix's directory if need be.
void write_checkpoint(const std::string& prefix, std::span<const SavedTensor> tensors);

// Makes one checkpoint of several, without rewriting their data, and then deletes them. If it fails they are unchanged.
void merge_checkpoints(std::span<const std::string> sources, const std::string& prefix);

// Removes the index and the shards, which need not exist.
void delete_checkpoint(const std::string& prefix);

}  // namespace tensormill
