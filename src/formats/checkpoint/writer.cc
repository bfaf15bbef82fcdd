#include "formats/checkpoint/writer.h"

#include <algorithm>

#include "base/error.h"
#include "base/file_system.h"
#include "formats/checkpoint/index.h"
#include "formats/checkpoint/shard.h"

// A checkpoint is two files, and only one can be replaced atomically. So replacing the index is what commits, and the
// shards that the index in place names are never touched. A shard's name includes the number of shards, which gives the
// new data a free name while the old data holds the usual one:
//
//   1. The new data becomes P.data-00000-of-00002.
//   2. An index that counts two shards replaces the old one. The second has no tensors, so no reader opens it.
//   3. P.data-00000-of-00001, now unused, becomes a hard link to the new data.
//   4. An index that counts one shard replaces that of step 2, and the name of step 1 is removed.

namespace tensormill {
namespace {

// An empty draft with this suffix exists while a prefix's files change. If it is abandoned, there may be stray shards.
constexpr std::string_view kMarkerSuffix = ".changing";

// Zero if there is no index that loads.
int shard_count_in_place(const std::string& prefix) {
  try {
    return CheckpointIndex::read(InputFile(index_path(prefix))).shard_count;
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound && error.code() != Code::kDataLoss) throw;
    return 0;
  }
}

void remove_stray_shards(const std::string& prefix) {
  for (const std::string& path : stray_shards(prefix, shard_count_in_place(prefix))) remove_file(path);
}

void sweep_leftovers(const std::string& directory) {
  const DirectoryLock lock(directory);
  sweep_drafts(directory, [](const std::string& path) {
    if (path.ends_with(kMarkerSuffix)) remove_stray_shards(path.substr(0, path.size() - kMarkerSuffix.size()));
  });
}

// Enters the tensor in the index, and returns the entry that is to hold its bytes.
CheckpointEntry& add_entry(CheckpointIndex& index, const SavedTensor& tensor) {
  const auto& [name, value, slice] = tensor;
  if (name.empty() || name.starts_with('\0')) throw invalid_argument("A tensor in a checkpoint needs a name");
  check_storable(name, value.dtype());
  if (slice && slice->dims() != value.dims()) {
    throw invalid_argument("The slice of {} has shape {}, but its value has shape {}", name, to_string(slice->dims()),
                           to_string(value.dims()));
  }

  const int dtype_number = static_cast<int>(value.dtype());
  const Dims& dims = slice ? slice->whole() : value.dims();
  const auto [position, is_new] = index.entries.try_emplace(name, CheckpointEntry{dtype_number, dims});
  CheckpointEntry& whole = position->second;
  const bool is_part = dims != value.dims();
  if (!is_new && (!is_part || whole.slices.empty())) throw invalid_argument("Two tensors have the name {}", name);
  if (!is_part) return whole;

  if (whole.dtype_number != dtype_number || whole.dims != dims ||
      std::ranges::any_of(whole.slices, [&](const TensorSlice& other) { return !other.intersect(*slice).empty(); })) {
    throw invalid_argument("The slices of {} overlap, or disagree about its dtype or shape", name);
  }
  whole.slices.push_back(*slice);
  return index.entries[slice->key(name)] = {dtype_number, value.dims()};
}

void install(const std::string& prefix, Draft& data, CheckpointIndex index) {
  const auto commit_index = [&](int shard_count) {
    index.shard_count = shard_count;
    replace_file(index_path(prefix), index.encode());
  };
  if (shard_count_in_place(prefix) == 1) {
    data.commit(shard_path(prefix, 0, 2));
    commit_index(2);
    duplicate_file(shard_path(prefix, 0, 2), shard_path(prefix, 0, 1));
  } else {
    data.commit(shard_path(prefix, 0, 1));
  }
  commit_index(1);
}

// Makes a change to a prefix's files. However that ends, only the shards that the index names remain.
void change_files(const std::string& prefix, absl::FunctionRef<void()> change) {
  const DirectoryLock lock(directory_of(prefix));
  Draft marker(prefix + std::string(kMarkerSuffix));
  marker.close();
  try {
    change();
  } catch (const Error&) {
    remove_stray_shards(prefix);
    throw;
  }
  remove_stray_shards(prefix);
}

}  // namespace

void write_checkpoint(const std::string& prefix, std::span<const SavedTensor> tensors) {
  make_directories(directory_of(prefix));
  sweep_leftovers(directory_of(prefix));

  CheckpointIndex index;
  Draft data(shard_path(prefix, 0, 1));
  for (const SavedTensor& tensor : tensors) {
    CheckpointEntry& entry = add_entry(index, tensor);
    entry.bytes = append_to_shard(data.file(), tensor.value);
  }
  data.close();  // The slow parts, before the lock is taken.
  data.file().sync();
  change_files(prefix, [&] { install(prefix, data, std::move(index)); });
}

void delete_checkpoint(const std::string& prefix) {
  try {
    change_files(prefix, [&] { remove_file(index_path(prefix)); });
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;  // The whole directory is gone.
  }
}

}  // namespace tensormill
