// Reads a checkpoint in TensorFlow's V2 or V1 format. Any thread may call it.
//
// It holds the files open, so it goes on seeing one checkpoint while others save to its prefix or delete it; where the
// store cannot keep a replaced file, reading throws kAborted instead. A missing file or name is kNotFound, and damage
// is kDataLoss.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/file_system.h"
#include "base/tensor.h"
#include "formats/checkpoint/index.h"
#include "formats/checkpoint/slice.h"
#include "formats/checkpoint/v1_files.h"

namespace tensormill {

class CheckpointReader {
 public:
  explicit CheckpointReader(std::string prefix);
  CheckpointReader(CheckpointReader&&) = default;

  std::vector<std::string> names() const;  // Sorted.
  DType dtype(const std::string& name) const;
  const Dims& dims(const std::string& name) const { return entry(name).dims; }

  // A tensor or a slice of it, however it was partitioned when it was saved.
  Tensor read(const std::string& name) const;
  Tensor read(const std::string& name, const TensorSlice& wanted) const;

  // Throws if a shard is cut short. It reads nothing, so other damage shows only when a tensor is read.
  void check_sizes() const;

 private:
  bool open_v2();
  void open_v1();
  const CheckpointEntry& entry(const std::string& name) const;
  void check_readable(const std::string& name) const;
  uint64_t element_limit() const;
  Tensor read_part(const std::string& name, const TensorSlice& slice) const;

  std::string prefix_;
  CheckpointIndex index_;
  std::map<int, InputFile> shards_;
  std::optional<V1Files> v1_;  // In place of the shards.
};

// The file that stands for a checkpoint: its index, or its first file in the V1 format. None if there is no checkpoint.
std::optional<FileStatus> find_checkpoint(const std::string& prefix);

}  // namespace tensormill
