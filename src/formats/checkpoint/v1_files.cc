#include "formats/checkpoint/v1_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "tensormill/checkpoint.pb.h"

namespace tensormill {
namespace {

using tensorflow::SavedTensorSlices;

constexpr int kFormatVersion = 1;
constexpr uint64_t kBestCompression = 32;  // Snappy turns 64 bytes into 3 at best.

constexpr std::string_view kAnyShard = R"(-?????-of-)";
constexpr size_t kNumberDigits = 5;

// With a shard missing, its tensors would only seem never to have been saved.
void check_complete(const std::vector<std::string>& paths) {
  const std::string& first = paths.front();
  const size_t tail = kAnyShard.size() + kNumberDigits;
  int shard = 0;
  int count = 0;
  if (first.size() < tail || std::sscanf(&first[first.size() - tail], "-%5d-of-%5d", &shard, &count) != 2) return;
  for (shard = 0; shard < count; ++shard) {
    const std::string path = v1_shard_path(first.substr(0, first.size() - tail), shard, count);
    if (!std::ranges::binary_search(paths, path)) throw file_error("open", path, ENOENT);
  }
}

SavedTensorSlices read_entry(const TableReader& table, std::string_view key, std::string_view description) {
  const std::optional<std::string> serialized = table.find(key);
  if (!serialized) throw data_loss("{} is damaged: it lacks {}", table.file().path(), description);
  return parse_message<SavedTensorSlices>(*serialized, MessageForm::kBinary, "An entry of " + table.file().path());
}

}  // namespace

std::string v1_shard_path(const std::string& prefix, int shard, int shard_count) {
  return fmt::format("{}-{:05}-of-{:05}", prefix, shard, shard_count);
}

std::string v1_shards_name(const std::string& prefix, int shard_count) {
  return fmt::format("{}{}{:05}", prefix, kAnyShard, shard_count);
}

std::vector<std::string> v1_checkpoint_files(const std::string& name) {
  if (is_file(name)) return {name};
  const std::string last = name_of(name);
  const size_t wildcard = std::min({last.rfind(kAnyShard), last.find('*'), last.size()});
  const std::string stem = last.substr(0, wildcard);
  const std::string pattern = wildcard < last.size() ? last.substr(wildcard) : std::string(kAnyShard) + "?????";
  std::vector<std::string> paths;
  if (!is_directory(directory_of(name))) return paths;
  for (const std::string& found : list_directory_if_any(directory_of(name))) {
    if (found.starts_with(stem) && !found.ends_with(".meta") && fnmatch(pattern.c_str(), &found[stem.size()], 0) == 0) {
      paths.push_back(name.substr(0, name.size() - last.size()) + found);
    }
  }
  return paths;
}

V1Files::V1Files(const std::string& name, CheckpointIndex& index) {
  const std::vector<std::string> paths = v1_checkpoint_files(name);
  if (paths.empty()) throw file_error("open", name, ENOENT);
  if (paths.front() != name) check_complete(paths);
  for (const std::string& path : paths) {
    tables_.emplace_back(InputFile(path));
    add_tensors(index);
  }
}

void V1Files::add_tensors(CheckpointIndex& index) {
  const std::string& path = tables_.back().file().path();
  const SavedTensorSlices header = read_entry(tables_.back(), "", "the list of tensors");
  if (!header.has_meta()) throw data_loss("{} is damaged: it lacks the list of tensors", path);
  if (header.meta().versions().min_consumer() > kFormatVersion) throw unimplemented("{} is in a newer format", path);
  for (const tensorflow::SavedSliceMeta& tensor : header.meta().tensor()) {
    try {
      if (tensor.name().empty() || tensor.name().starts_with('\0')) throw data_loss("it has no name");
      const Shape shape = from_proto(tensor.shape());
      if (shape.size() == kUnknown || tensor.slice().empty()) throw data_loss("it has no shape or no slices");
      CheckpointEntry entry{tensor.type(), shape.dims()};
      for (const tensorflow::TensorSliceProto& slice : tensor.slice()) {
        table_of_slice_[entry.slices.emplace_back(entry.dims, slice).key(tensor.name())] = tables_.size() - 1;
      }
      index.add(tensor.name(), std::move(entry));
    } catch (const Error& error) {
      throw data_loss("{} has a damaged entry for {}: {}", path, tensor.name(), error.what());
    }
  }
}

uint64_t V1Files::element_limit() const {
  uint64_t bytes = 0;
  for (const TableReader& table : tables_) bytes += table.file().size();
  return bytes * kBestCompression;
}

Tensor V1Files::read(const std::string& name, DType dtype, const TensorSlice& slice) const {
  const std::string key = slice.key(name);
  const TableReader& table = tables_[table_of_slice_.at(key)];
  SavedTensorSlices entry = read_entry(table, key, "a slice of " + name);
  tensorflow::TensorProto& values = *entry.mutable_data()->mutable_data();
  values.set_dtype(static_cast<tensorflow::DataType>(dtype));
  values.clear_tensor_shape();
  to_proto(Shape(slice.dims()), *values.mutable_tensor_shape());
  // Elsewhere a short list stands for its last value repeated.
  if (!values.tensor_content().empty() || listed_element_count(values) != element_count(slice.dims())) {
    throw data_loss("{} is damaged: it has {} {} values for a slice of {} of shape {}", table.file().path(),
                    listed_element_count(values), to_string(dtype), name, to_string(slice.dims()));
  }
  return from_proto(values);
}

}  // namespace tensormill
