// What keeps the files of a URL scheme. Every file that Tensormill reads or writes goes through one; callers use the
// front in base/file_system.h, and this header is for adding a scheme.
//
// A store needs only what an object store has: the first group of methods. The second group is built from those, and a
// store that can do better overrides them. Methods get whole URLs, throw an Error that names the file (kNotFound for
// one that is missing), and may be called by any thread. A store lives as long as the process.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_descriptor.h"

namespace tensormill {

struct FileStatus {
  enum class Kind : uint8_t { kFile, kDirectory, kOther };

  Kind kind = Kind::kFile;
  uint64_t size = 0;
  int64_t modified_nanoseconds = 0;  // Since 1970, or zero if the store does not know.
  std::string version;               // Anything else that changes when the file is replaced, such as an ETag.

  bool operator==(const FileStatus&) const = default;
};

class FileStore {
 public:
  // Sees one version of a file, or else throws kAborted. Any thread may call it.
  class Reader {
   public:
    virtual ~Reader() = default;
    virtual uint64_t size() = 0;
    virtual size_t read_up_to(uint64_t offset, std::span<char> into) = 0;  // Falls short only at the end.
    virtual bool is_in_place() = 0;                                        // Until it is removed or replaced.
  };

  // For one thread at a time.
  class Writer {
   public:
    virtual ~Writer() = default;
    virtual void write(std::string_view bytes) = 0;
    virtual void flush() {}  // Lets readers see the bytes, if the store can before the file is closed.
    virtual void sync() {}   // Makes the flushed bytes outlive the machine, if flushing has not.
    virtual void close() {}  // Of a draft: no more bytes will come, and now readers must see them.
  };

  // A file that can be changed anywhere, through a descriptor: that of the file itself or of a local copy.
  class Editor : public Writer {
   public:
    virtual const FileDescriptor& descriptor() const = 0;
    void write(std::string_view bytes) override { descriptor().write(bytes); }
  };

  using Lock = std::shared_ptr<void>;  // Held until it is dropped.

  virtual ~FileStore() = default;

  virtual FileStatus status(const std::string& path) = 0;
  virtual std::vector<std::string> list(const std::string& directory) = 0;  // Names, in any order.
  virtual std::string fetch(const std::string& path, uint64_t offset, uint64_t count) = 0;
  virtual std::unique_ptr<Writer> create_draft(const std::string& path) = 0;  // The name is new, and hidden.
  virtual void make_directories(const std::string& directory) = 0;
  virtual void remove(const std::string& path) = 0;       // One file.
  virtual void remove_tree(const std::string& path) = 0;  // It follows no links.

  // All safety rests on this: at every moment `to` is the whole old file or the whole new one. `from` may go later, so
  // an object store's copy and delete will do.
  virtual void rename(const std::string& from, const std::string& to) = 0;

  // Fetches ahead, and compares the file's status after each fetch.
  virtual std::unique_ptr<Reader> open(const std::string& path);

  // With the flags of open(2). Works on a temporary local copy, which replaces the file at each flush.
  virtual std::unique_ptr<Editor> edit(const std::string& path, int flags);

  // Gives a file a second, free name without passing its bytes through this process, and says whether it could.
  virtual bool link(const std::string& /*from*/, const std::string& /*to*/) { return false; }

  // Quietly leaves a directory that has files.
  virtual void remove_if_empty(const std::string& /*directory*/) {}

  // Makes a change to a name durable.
  virtual void sync_name(const std::string& /*path*/) {}

  // Excludes the other holders in this process.
  virtual Lock lock(const std::string& directory);

  // Null if the draft's writer may be alive, which is until nobody has touched the draft for a day.
  virtual Lock claim_abandoned(const std::string& draft);

  // One spelling for all that name the same file, which need not exist.
  virtual std::string real_path(const std::string& path);
};

// From now on, the paths that start with "<scheme>://" are this store's.
void add_file_store(const std::string& scheme, std::unique_ptr<FileStore> store);

// The store of every scheme that has none of its own.
void set_fallback_file_store(std::unique_ptr<FileStore> store);

// Throws kUnimplemented for a scheme with no store.
FileStore& store_of(const std::string& path);

FileStore& local_store();

}  // namespace tensormill
