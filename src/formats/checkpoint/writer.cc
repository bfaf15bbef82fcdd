#include "formats/checkpoint/writer.h"

#include <algorithm>
#include <map>
#include <vector>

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
//
// A merged checkpoint of N shards goes the same way, by N + 1.

namespace tensormill {
namespace {

// An empty draft with this suffix exists while a prefix's files change. If it is abandoned, there may be stray shards.
constexpr std::string_view kMarkerSuffix = ".changing";

// Zero if there is no index that can be opened.
int shard_count_in_place(const std::string& prefix) {
  try {
    return CheckpointIndex::read_shard_count(TableReader(InputFile(index_path(prefix))));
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

void add_tensor(const SavedTensor& tensor, OutputFile& shard, CheckpointIndex& index) {
  const auto& [name, value, slice] = tensor;
  if (name.empty() || name.starts_with('\0')) throw invalid_argument("A tensor in a checkpoint needs a name");
  if (!is_storable(value.dtype())) {
    throw unimplemented("{} is a {} tensor, which checkpoints cannot hold", name, to_string(value.dtype()));
  }
  if (slice && slice->dims() != value.dims()) {
    throw invalid_argument("The slice of {} has shape {}, but its value has shape {}", name, to_string(slice->dims()),
                           to_string(value.dims()));
  }
  const int dtype_number = static_cast<int>(value.dtype());
  const bool is_part = slice && slice->whole() != value.dims();
  if (is_part) index.add(name, {dtype_number, slice->whole(), {*slice}});
  index.add(is_part ? slice->key(name) : name,
            {.dtype_number = dtype_number, .dims = value.dims(), .bytes = append_to_shard(shard, value)});
}

// `place` puts one shard's data at a path.
void install(const std::string& prefix, CheckpointIndex index,
             absl::FunctionRef<void(int shard, const std::string& path)> place) {
  const int count = index.shard_count;
  const int first_count = shard_count_in_place(prefix) == count ? count + 1 : count;
  const auto commit_index = [&](int shard_count) {
    index.shard_count = shard_count;
    replace_file(index_path(prefix), index.encode());
  };
  for (int shard = 0; shard < count; ++shard) place(shard, shard_path(prefix, shard, first_count));
  commit_index(first_count);
  if (first_count == count) return;
  for (int shard = 0; shard < count; ++shard) {
    duplicate_file(shard_path(prefix, shard, first_count), shard_path(prefix, shard, count));
  }
  commit_index(count);
}

// Adds a checkpoint's entries to `merged`, and the paths of the shards that they use to `shards`.
void add_checkpoint(const std::string& prefix, CheckpointIndex& merged, std::vector<std::string>& shards) {
  CheckpointIndex index = CheckpointIndex::read(TableReader(InputFile(index_path(prefix))));
  std::map<int, int> renumbered;
  for (auto& [key, entry] : index.entries) {
    if (entry.slices.empty()) {
      const auto [position, is_new] = renumbered.try_emplace(entry.shard, shards.size());
      if (is_new) shards.push_back(shard_path(prefix, entry.shard, index.shard_count));
      entry.shard = position->second;
    }
    merged.add(key, std::move(entry));
  }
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
  for (const SavedTensor& tensor : tensors) add_tensor(tensor, data.file(), index);
  index.check_slices();
  data.close();  // The slow parts, before the lock is taken.
  data.file().sync();
  const auto place = [&](int /*shard*/, const std::string& path) { data.commit(path); };
  change_files(prefix, [&] { install(prefix, std::move(index), place); });
}

void merge_checkpoints(std::span<const std::string> sources, const std::string& prefix) {
  CheckpointIndex merged;
  std::vector<std::string> shards;
  for (const std::string& source : sources) add_checkpoint(source, merged, shards);
  merged.check_slices();
  if (shards.empty()) {
    write_checkpoint(prefix, {});
  } else {
    make_directories(directory_of(prefix));
    sweep_leftovers(directory_of(prefix));
    merged.shard_count = static_cast<int>(shards.size());
    const auto place = [&](int shard, const std::string& path) { duplicate_file(shards[shard], path); };
    change_files(prefix, [&] { install(prefix, std::move(merged), place); });
  }
  for (const std::string& source : sources) {
    if (real_path(index_path(source)) != real_path(index_path(prefix))) delete_checkpoint(source);
  }
}

void delete_checkpoint(const std::string& prefix) {
  try {
    change_files(prefix, [&] { remove_file(index_path(prefix)); });
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;  // The whole directory is gone.
  }
}

}  // namespace tensormill
