// Reads a checkpoint in TensorFlow's V2 format. Any thread may call it.
//
// It holds the files open, so it goes on seeing one checkpoint while others save to its prefix or delete it. A missing
// file or name is kNotFound, and damage is kDataLoss.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/file_system.h"
#include "base/tensor.h"
#include "formats/checkpoint/index.h"
#include "formats/checkpoint/slice.h"

namespace tensormill {

class CheckpointReader {
 public:
  explicit CheckpointReader(std::string prefix);
  CheckpointReader(CheckpointReader&&) = default;

  std::vector<std::string> names() const;  // Sorted.
  DType dtype(const std::string& name) const { return dtype_numbered(entry(name).dtype_number); }
  const Dims& dims(const std::string& name) const { return entry(name).dims; }

  // A tensor or a slice of it, however it was partitioned when it was saved.
  Tensor read(const std::string& name) const { return read(name, TensorSlice(dims(name))); }
  Tensor read(const std::string& name, const TensorSlice& wanted) const;

  // Throws if a shard is cut short. It reads next to nothing, so other damage shows only when a tensor is read.
  void check_sizes() const;

 private:
  const CheckpointEntry& entry(const std::string& name) const;
  Tensor read_part(const std::string& name, const TensorSlice& slice) const;
  void open_shards();

  std::string prefix_;
  CheckpointIndex index_;
  std::map<int, InputFile> shards_;
};

}  // namespace tensormill
