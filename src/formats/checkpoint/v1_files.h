// Reads the V1 format, which TensorFlow wrote until 0.12: tables that hold each slice of a tensor as a message. Any
// thread may call it.
//
// A checkpoint is the one file P, or the shards P-00000-of-0000N and so on, which go by the name "P-?????-of-0000N".
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "formats/checkpoint/index.h"
#include "formats/sorted_table.h"

namespace tensormill {

std::string v1_shard_path(const std::string& prefix, int shard, int shard_count);
std::string v1_shards_name(const std::string& prefix, int shard_count);

// The files that a name stands for, if any. Only its last part may be a pattern, and P alone also finds P's shards.
std::vector<std::string> v1_checkpoint_files(const std::string& name);

class V1Files {
 public:
  // Enters the tensors in `index`, each as a list of slices.
  V1Files(const std::string& name, CheckpointIndex& index);

  // More than the files could hold, however well they are compressed.
  uint64_t element_limit() const;

  Tensor read(const std::string& name, DType dtype, const TensorSlice& slice) const;

 private:
  void add_tensors(CheckpointIndex& index);

  std::vector<TableReader> tables_;
  std::map<std::string, size_t> table_of_slice_;  // By the slice's key.
};

}  // namespace tensormill
