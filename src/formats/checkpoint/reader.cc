#include "formats/checkpoint/reader.h"

#include <algorithm>

#include "base/error.h"
#include "formats/checkpoint/shard.h"

namespace tensormill {

CheckpointReader::CheckpointReader(std::string prefix) : prefix_(std::move(prefix)) {
  if (!is_file(index_path(prefix_)) && !v1_checkpoint_files(prefix_).empty()) {
    open_v1();
  } else {
    while (!open_v2()) shards_.clear();
  }
}

// A writer never changes the shards that the index in place names. So if the index is still there once the shards are
// open, they belong together. Returns whether it was.
bool CheckpointReader::open_v2() {
  std::optional<TableReader> table;
  try {
    index_ = CheckpointIndex::read(table.emplace(InputFile(index_path(prefix_))));
    for (const auto& [key, entry] : index_.entries) {
      if (entry.slices.empty() && !shards_.contains(entry.shard)) {
        shards_.emplace(entry.shard, shard_path(prefix_, entry.shard, index_.shard_count));
      }
    }
  } catch (const Error& error) {
    if (!table || error.code() == Code::kCancelled || table->file().is_in_place()) throw;
    return false;
  }
  return table->file().is_in_place();
}

void CheckpointReader::open_v1() {
  try {
    v1_.emplace(prefix_, index_);
  } catch (const Error& error) {
    const std::string name = name_of(prefix_);
    const size_t suffix = std::min({name.rfind(".index"), name.rfind(".meta"), name.rfind(".data-")});
    if (error.code() != Code::kDataLoss || suffix == std::string::npos) throw;
    throw data_loss("{} is a file, not the prefix of a V2 checkpoint. Leave out '{}'", prefix_, name.substr(suffix));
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

DType CheckpointReader::dtype(const std::string& name) const {
  const int number = entry(name).dtype_number;
  try {
    return dtype_numbered(number);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}, but checkpoint {} uses it for {}", error.what(), prefix_, name));
  }
}

void CheckpointReader::check_readable(const std::string& name) const {
  if (!is_storable(dtype(name))) {
    throw unimplemented("Checkpoint {} holds {} as a {} tensor, which cannot be read", prefix_, name,
                        to_string(dtype(name)));
  }
}

uint64_t CheckpointReader::element_limit() const {
  uint64_t limit = v1_ ? v1_->element_limit() : 0;
  for (const auto& [number, shard] : shards_) limit += shard.size();
  return limit;
}

// Reads a slice that was saved as such, or else all of a tensor that is not partitioned.
Tensor CheckpointReader::read_part(const std::string& name, const TensorSlice& slice) const {
  if (v1_) return v1_->read(name, dtype(name), slice);
  const CheckpointEntry& whole = entry(name);
  if (whole.slices.empty()) return read(name);

  const auto found = index_.entries.find(slice.key(name));
  if (found == index_.entries.end() || found->second.dtype_number != whole.dtype_number ||
      found->second.dims != slice.dims() || !found->second.slices.empty()) {
    throw data_loss("{} lacks a slice of {} that it lists", index_path(prefix_), name);
  }
  return read_from_shard(shards_.at(found->second.shard), name, found->second);
}

Tensor CheckpointReader::read(const std::string& name) const {
  const CheckpointEntry& whole = entry(name);
  if (!whole.slices.empty()) return read(name, TensorSlice(whole.dims));
  check_readable(name);
  return read_from_shard(shards_.at(whole.shard), name, whole);
}

Tensor CheckpointReader::read(const std::string& name, const TensorSlice& wanted) const {
  const CheckpointEntry& whole = entry(name);
  check_readable(name);
  if (wanted.whole() != whole.dims) {
    throw invalid_argument("{} has shape {} in checkpoint {}, not {}", name, to_string(whole.dims), prefix_,
                           to_string(wanted.whole()));
  }

  std::vector<TensorSlice> parts = whole.slices.empty() ? std::vector{TensorSlice(whole.dims)} : whole.slices;
  std::erase_if(parts, [&](const TensorSlice& part) { return !part.overlaps(wanted); });
  if (any_overlap(parts)) throw data_loss("Checkpoint {} lists slices of {} that overlap", prefix_, name);
  int64_t missing = element_count(wanted.dims());
  for (const TensorSlice& part : parts) missing -= element_count(part.intersect(wanted).dims());
  if (missing != 0) {
    throw invalid_argument("Checkpoint {} holds only some slices of {}: {} of the wanted elements are missing", prefix_,
                           name, missing);
  }

  if (parts.size() == 1 && parts[0].dims() == wanted.dims()) return read_part(name, parts[0]);
  if (element_count(wanted.dims()) > element_limit()) {
    throw data_loss("Checkpoint {} is too small to hold {}, of shape {}", prefix_, name, to_string(whole.dims));
  }
  Tensor tensor(dtype(name), wanted.dims());
  for (const TensorSlice& part : parts) copy_overlap(part, read_part(name, part), wanted, tensor);
  return tensor;
}

void CheckpointReader::check_sizes() const {
  std::map<int, uint64_t> ends;
  for (const auto& [key, entry] : index_.entries) {
    if (entry.slices.empty() && entry.bytes.size > 0)
      ends[entry.shard] = std::max(ends[entry.shard], entry.bytes.end());
  }
  for (const auto& [shard, end] : ends) shards_.at(shard).check_size(end);
}

std::optional<FileStatus> find_checkpoint(const std::string& prefix) {
  std::optional<FileStatus> index = find_file(index_path(prefix));
  if (index && index->kind == FileStatus::Kind::kFile) return index;
  const std::vector<std::string> paths = v1_checkpoint_files(prefix);
  return paths.empty() ? std::nullopt : find_file(paths.front());
}

}  // namespace tensormill
