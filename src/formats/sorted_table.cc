#include "formats/sorted_table.h"

#include <leveldb/env.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

#include <memory>
#include <new>

#include "base/error.h"

namespace tensormill {
namespace {

using leveldb::Slice;
using leveldb::Status;

struct StringSource : leveldb::RandomAccessFile {
  explicit StringSource(std::string bytes) : bytes(std::move(bytes)) {}

  Status Read(uint64_t offset, size_t count, Slice* result, char* /*scratch*/) const override {
    // LevelDB adds the trailer to a length from the file. A count below it has wrapped around.
    constexpr size_t kTrailerBytes = 5;
    if (count < kTrailerBytes || offset > bytes.size() || count > bytes.size() - offset) {
      return Status::Corruption("a block lies outside the file");
    }
    *result = {bytes.data() + offset, count};
    return Status::OK();
  }

  std::string bytes;
};

struct StringSink : leveldb::WritableFile {
  Status Append(const Slice& data) override {
    bytes.append(data.data(), data.size());
    return Status::OK();
  }
  Status Close() override { return Status::OK(); }
  Status Flush() override { return Status::OK(); }
  Status Sync() override { return Status::OK(); }

  std::string bytes;
};

Status decode_table(StringSource& source, SortedTable& entries) try {
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* opened = nullptr;
  if (Status status = leveldb::Table::Open(options, &source, source.bytes.size(), &opened); !status.ok()) return status;
  const std::unique_ptr<leveldb::Table> table(opened);

  leveldb::ReadOptions read_options;
  read_options.verify_checksums = true;
  const std::unique_ptr<leveldb::Iterator> entry(table->NewIterator(read_options));
  for (entry->SeekToFirst(); entry->Valid(); entry->Next()) {
    entries.emplace_hint(entries.end(), entry->key().ToString(), entry->value().ToString());
  }
  return entry->status();
} catch (const std::bad_alloc&) {  // LevelDB allocates a block before it asks whether the file has one.
  return Status::Corruption("a block is larger than memory");
}

}  // namespace

SortedTable read_table(const InputFile& file) {
  StringSource source(file.read_all());
  SortedTable entries;
  if (const Status status = decode_table(source, entries); !status.ok()) {
    throw data_loss("{} is damaged ({})", file.path(), status.ToString());
  }
  return entries;
}

std::string encode_table(const SortedTable& table) {
  leveldb::Options options;
  options.compression = leveldb::kNoCompression;  // Some builds of TensorFlow lack Snappy.
  StringSink sink;
  leveldb::TableBuilder builder(options, &sink);
  for (const auto& [key, value] : table) builder.Add(key, value);
  if (const Status status = builder.Finish(); !status.ok()) throw internal_error("{}", status.ToString());
  return std::move(sink.bytes);
}

}  // namespace tensormill
