#include "formats/checkpoint/reader.h"

#include <algorithm>

#include "base/error.h"
#include "formats/checkpoint/shard.h"

namespace tensormill {

CheckpointReader::CheckpointReader(std::string prefix) : prefix_(std::move(prefix)) {
  if (is_file(prefix_) && !is_file(index_path(prefix_))) {
    throw data_loss(
        "{} is a file, not the prefix of a V2 checkpoint. Leave out '.index' or '.data-...' if it ends so; "
        "the single-file V1 format is not supported",
        prefix_);
  }
  // A writer never changes the shards that the index in place names. So if the index is still there once the shards
  // are open, they belong together.
  while (true) {
    const InputFile index_file(index_path(prefix_));
    index_ = CheckpointIndex::read(index_file);
    try {
      open_shards();
      if (index_file.is_in_place()) return;
    } catch (const Error&) {
      if (index_file.is_in_place()) throw;
    }
  }
}

void CheckpointReader::open_shards() {
  shards_.clear();
  for (const auto& [key, entry] : index_.entries) {
    if (entry.slices.empty() && !shards_.contains(entry.shard)) {
      shards_.emplace(entry.shard, shard_path(prefix_, entry.shard, index_.shard_count));
    }
  }
}

std::vector<std::string> CheckpointReader::names() const {
  std::vector<std::string> names;
  for (const auto& [key, entry] : index_.entries) {
    if (!key.starts_with('\0')) names.push_back(key);  // Otherwise it is a slice's.
  }
  return names;
}

const CheckpointEntry& CheckpointReader::entry(const std::string& name) const {
  const auto found = index_.entries.find(name);
  if (found == index_.entries.end()) throw not_found("Key {} not found in checkpoint {}", name, prefix_);
  return found->second;
}

// Reads a slice that was saved as such, or else all of a tensor that is not partitioned.
Tensor CheckpointReader::read_part(const std::string& name, const TensorSlice& slice) const {
  const CheckpointEntry& whole = entry(name);
  if (whole.slices.empty()) return read_from_shard(shards_.at(whole.shard), name, whole);

  const auto found = index_.entries.find(slice.key(name));
  if (found == index_.entries.end() || found->second.dtype_number != whole.dtype_number ||
      found->second.dims != slice.dims() || !found->second.slices.empty()) {
    throw data_loss("{} lacks a slice of {} that it lists", index_path(prefix_), name);
  }
  return read_from_shard(shards_.at(found->second.shard), name, found->second);
}

Tensor CheckpointReader::read(const std::string& name, const TensorSlice& wanted) const {
  const CheckpointEntry& whole = entry(name);
  if (wanted.whole() != whole.dims) {
    throw invalid_argument("{} has shape {} in checkpoint {}, not {}", name, to_string(whole.dims), prefix_,
                           to_string(wanted.whole()));
  }

  std::vector<TensorSlice> parts = whole.slices.empty() ? std::vector{TensorSlice(whole.dims)} : whole.slices;
  std::erase_if(parts, [&](const TensorSlice& part) { return part.intersect(wanted).empty(); });
  int64_t missing = element_count(wanted.dims());
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    if (std::any_of(parts.begin(), part, [&](const TensorSlice& other) { return !other.intersect(*part).empty(); })) {
      throw data_loss("{} lists slices of {} that overlap", index_path(prefix_), name);
    }
    missing -= element_count(part->intersect(wanted).dims());
  }
  if (missing != 0) {
    throw invalid_argument("Checkpoint {} holds only some slices of {}: {} of the wanted elements are missing", prefix_,
                           name, missing);
  }

  if (parts.size() == 1 && parts[0].dims() == wanted.dims()) return read_part(name, parts[0]);
  Tensor tensor(dtype(name), wanted.dims());
  for (const TensorSlice& part : parts) copy_overlap(part, read_part(name, part), wanted, tensor);
  return tensor;
}

void CheckpointReader::check_sizes() const {
  for (const auto& [key, entry] : index_.entries) {
    if (entry.slices.empty()) check_within_shard(shards_.at(entry.shard), entry.bytes);
  }
}

}  // namespace tensormill
