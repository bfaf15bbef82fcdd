// The index of a checkpoint in TensorFlow's V2 format: what tensors there are, and where in the shards their bytes lie.
//
// The checkpoint with the prefix P is the files P.index and P.data-00000-of-0000N, P.data-00001-of-0000N and so on.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/shape.h"
#include "formats/checkpoint/slice.h"
#include "formats/sorted_table.h"

namespace tensormill {

// The bytes of one tensor within a shard.
struct StoredBytes {
  uint64_t offset = 0;
  uint64_t size = 0;
  uint32_t checksum = 0;  // Masked.

  uint64_t end() const { return offset + size; }
};

struct CheckpointEntry {
  int dtype_number = 0;  // Not a DType: one tensor of a type that Tensormill lacks must not hide the others.
  Dims dims;
  std::vector<TensorSlice> slices;  // If there are any, each has an entry under its key, which has the bytes.
  int shard = 0;
  StoredBytes bytes;
};

struct CheckpointIndex {
  // Throws kDataLoss for an index that is damaged or contradicts itself.
  static CheckpointIndex read(const TableReader& table);
  static int read_shard_count(const TableReader& table);
  std::string encode() const;

  // Adds a tensor, or more slices of one. These throw kInvalidArgument for entries that contradict each other.
  void add(const std::string& key, CheckpointEntry entry);
  void check_slices() const;

  int shard_count = 1;
  std::map<std::string, CheckpointEntry> entries;  // By a tensor's name or a slice's key.
};

std::string index_path(const std::string& prefix);
std::string shard_path(const std::string& prefix, int shard, int shard_count);

// The paths of the prefix's shards that exist, but for those that belong to a set of `shard_count`.
std::vector<std::string> stray_shards(const std::string& prefix, int shard_count);

}  // namespace tensormill
