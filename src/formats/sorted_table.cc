#include "formats/sorted_table.h"

#include <leveldb/env.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

#include <exception>
#include <mutex>
#include <new>
#include <utility>

#include "base/error.h"
#include "formats/little_endian.h"

namespace tensormill {
namespace {

using leveldb::Slice;
using leveldb::Status;

constexpr size_t kFooterBytes = 48;
constexpr size_t kBlockTrailerBytes = 5;

// Keys share their prefixes, so a small file could spell enormous ones.
constexpr uint64_t kMostKeyBytesPerFileByte = 1024;

std::string_view view_of(const Slice& slice) { return {slice.data(), slice.size()}; }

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

}  // namespace

class TableReader::Table : leveldb::RandomAccessFile {
 public:
  explicit Table(InputFile opened) : file(std::move(opened)), size(file.size()) {
    check_footer();
    leveldb::Options options;
    options.paranoid_checks = true;
    leveldb::Table* table = nullptr;
    check(leveldb::Table::Open(options, this, size, &table));
    table_.reset(table);
  }

  Error damaged(std::string_view cause) const { return data_loss("{} is damaged ({})", file.path(), cause); }

  // The cursor is kept, and with it the block that it is in.
  void use_cursor(absl::FunctionRef<void(leveldb::Iterator&)> use) {
    const std::scoped_lock lock(mutex_);
    leveldb::ReadOptions options;
    options.verify_checksums = true;
    std::unique_ptr<leveldb::Iterator> cursor(cursor_ ? cursor_.release() : table_->NewIterator(options));
    try {
      use(*cursor);
    } catch (const std::bad_alloc&) {  // LevelDB allocates a block before it asks whether the file has one.
      throw damaged("a block is larger than memory");
    }
    check(cursor->status());
    cursor_ = std::move(cursor);
  }

  const InputFile file;
  const uint64_t size;

 private:
  // It has no checksum. Its varints are the offset and the size of two blocks.
  void check_footer() const {
    if (size < kFooterBytes) throw damaged("it is cut short, or of another kind");
    std::string footer(kFooterBytes, '\0');
    file.read(size - kFooterBytes, footer);
    std::string_view rest = footer;
    for (int i = 0; i < 4; ++i) {
      if (take_varint(rest).value_or(size) >= size) throw damaged("it is cut short, or of another kind");
    }
  }

  void check(const Status& status) const {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    if (!status.ok()) throw damaged(status.ToString());
  }

  Status Read(uint64_t offset, size_t count, Slice* result, char* scratch) const override {
    // LevelDB adds the trailer to a length from the file. A count below it has wrapped around.
    if (count < kBlockTrailerBytes || offset > size || count > size - offset) {
      return Status::Corruption("a block lies outside the file");
    }
    try {
      file.read(offset, {scratch, count});
    } catch (const Error& error) {
      failure_ = std::make_exception_ptr(error);  // It must not pass through LevelDB.
      return Status::IOError(error.what());
    }
    *result = {scratch, count};
    return Status::OK();
  }

  std::mutex mutex_;
  mutable std::exception_ptr failure_;
  std::unique_ptr<leveldb::Table> table_;
  std::unique_ptr<leveldb::Iterator> cursor_;
};

TableReader::TableReader(InputFile file) : table_(std::make_unique<Table>(std::move(file))) {}
TableReader::TableReader(TableReader&&) noexcept = default;
TableReader::~TableReader() = default;

const InputFile& TableReader::file() const { return table_->file; }

std::optional<std::string> TableReader::find(std::string_view key) const {
  std::optional<std::string> value;
  table_->use_cursor([&](leveldb::Iterator& cursor) {
    cursor.Seek({key.data(), key.size()});
    if (cursor.Valid() && view_of(cursor.key()) == key) value = cursor.value().ToString();
  });
  return value;
}

void TableReader::for_each(absl::FunctionRef<void(std::string_view key, std::string_view value)> visit) const {
  table_->use_cursor([&](leveldb::Iterator& cursor) {
    std::optional<std::string> previous;
    uint64_t key_bytes = 0;
    for (cursor.SeekToFirst(); cursor.Valid() && cursor.status().ok(); cursor.Next()) {
      const std::string_view key = view_of(cursor.key());
      key_bytes += key.size();
      if (previous && key <= *previous) throw table_->damaged("its keys are out of order");
      if (key_bytes / kMostKeyBytesPerFileByte > table_->size) throw table_->damaged("its keys are absurdly long");
      previous = key;
      visit(key, view_of(cursor.value()));
    }
  });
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
