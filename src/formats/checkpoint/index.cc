#include "formats/checkpoint/index.h"

#include <algorithm>
#include <cstdio>
#include <iterator>

#include "base/error.h"
#include "formats/tensor_proto.h"
#include "tensormill/checkpoint.pb.h"

namespace tensormill {
namespace {

using tensorflow::BundleEntryProto;
using tensorflow::BundleHeaderProto;

constexpr int kFormatVersion = 1;

CheckpointEntry decode_entry(const BundleEntryProto& proto, int shard_count) {
  const Shape shape = from_proto(proto.shape());
  if (shape.size() == kUnknown) throw data_loss("its shape is {}", to_string(shape));
  if (proto.shard_id() < 0 || proto.shard_id() >= shard_count || proto.offset() < 0 || proto.size() < 0) {
    throw data_loss("it lies outside the shards");
  }
  CheckpointEntry entry{
      .dtype_number = proto.dtype(),
      .dims = shape.dims(),
      .shard = proto.shard_id(),
      .bytes = {static_cast<uint64_t>(proto.offset()), static_cast<uint64_t>(proto.size()), proto.crc32c()},
  };
  for (const tensorflow::TensorSliceProto& slice : proto.slices()) entry.slices.emplace_back(entry.dims, slice);
  return entry;
}

std::string encode_entry(const CheckpointEntry& entry) {
  BundleEntryProto proto;
  proto.set_dtype(static_cast<tensorflow::DataType>(entry.dtype_number));
  to_proto(Shape(entry.dims), *proto.mutable_shape());
  proto.set_shard_id(entry.shard);
  proto.set_offset(static_cast<int64_t>(entry.bytes.offset));
  proto.set_size(static_cast<int64_t>(entry.bytes.size));
  proto.set_crc32c(entry.bytes.checksum);
  for (const TensorSlice& slice : entry.slices) {
    tensorflow::TensorSliceProto& slice_proto = *proto.add_slices();
    for (size_t axis = 0; axis < entry.dims.size(); ++axis) {
      auto& extent = *slice_proto.add_extent();
      extent.set_start(slice.starts()[axis]);
      if (slice.lengths()[axis] != TensorSlice::kWholeAxis) extent.set_length(slice.lengths()[axis]);
    }
  }
  return proto.SerializeAsString();
}

}  // namespace

int CheckpointIndex::read_shard_count(const TableReader& table) {
  const std::string& path = table.file().path();
  const std::optional<std::string> serialized = table.find("");
  BundleHeaderProto header;
  if (!serialized || !header.ParseFromString(*serialized) || header.num_shards() < 1) {
    throw data_loss("{} has no valid header", path);
  }
  if (header.endianness() != BundleHeaderProto::LITTLE) throw unimplemented("{} is big-endian", path);
  if (header.version().min_consumer() > kFormatVersion) throw unimplemented("{} is in a newer format", path);
  return header.num_shards();
}

CheckpointIndex CheckpointIndex::read(const TableReader& table) {
  CheckpointIndex index{.shard_count = read_shard_count(table)};
  BundleEntryProto proto;
  table.for_each([&](std::string_view key, std::string_view serialized) {
    if (key.empty()) return;
    try {
      if (!proto.ParseFromArray(serialized.data(), static_cast<int>(serialized.size()))) {
        throw data_loss("it cannot be parsed");
      }
      index.entries.emplace_hint(index.entries.end(), key, decode_entry(proto, index.shard_count));
    } catch (const Error& error) {
      throw data_loss("{} has a damaged entry: {}", table.file().path(), error.what());
    }
  });
  return index;
}

void CheckpointIndex::add(const std::string& key, CheckpointEntry entry) {
  const auto found = entries.lower_bound(key);
  if (found == entries.end() || found->first != key) {
    entries.emplace_hint(found, key, std::move(entry));
    return;
  }
  CheckpointEntry& known = found->second;
  if (key.starts_with('\0')) throw invalid_argument("Two slices of a tensor overlap entirely");
  if (known.slices.empty() || entry.slices.empty()) throw invalid_argument("Two tensors have the name {}", key);
  if (known.dtype_number != entry.dtype_number || known.dims != entry.dims) {
    throw invalid_argument("The slices of {} disagree about its dtype or shape", key);
  }
  std::ranges::move(entry.slices, std::back_inserter(known.slices));
}

void CheckpointIndex::check_slices() const {
  for (const auto& [name, entry] : entries) {
    if (any_overlap(entry.slices)) throw invalid_argument("The slices of {} overlap", name);
  }
}

std::string CheckpointIndex::encode() const {
  BundleHeaderProto header;
  header.set_num_shards(shard_count);
  header.mutable_version()->set_producer(kFormatVersion);
  SortedTable table{{"", header.SerializeAsString()}};
  for (const auto& [key, entry] : entries) table.emplace_hint(table.end(), key, encode_entry(entry));
  return encode_table(table);
}

std::string index_path(const std::string& prefix) { return prefix + ".index"; }

std::string shard_path(const std::string& prefix, int shard, int shard_count) {
  return fmt::format("{}.data-{:05}-of-{:05}", prefix, shard, shard_count);
}

std::vector<std::string> stray_shards(const std::string& prefix, int shard_count) {
  const std::string stem = name_of(prefix);
  std::vector<std::string> paths;
  for (const std::string& name : list_directory_if_any(directory_of(prefix))) {
    int shard = 0;
    int count = 0;
    // Spelling the name again checks the numbers.
    if (name.starts_with(stem) && std::sscanf(name.c_str() + stem.size(), ".data-%5d-of-%5d", &shard, &count) == 2 &&
        name == shard_path(stem, shard, count) && count != shard_count) {
      paths.push_back(shard_path(prefix, shard, count));
    }
  }
  return paths;
}

}  // namespace tensormill
