// An object store in memory, which fails when a test says so. It has only the methods that every store must have.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file_system.h"

namespace tensormill {

// For one thread.
class MemoryStore final : public FileStore {
 public:
  struct File {
    std::string bytes;
    int64_t modified_nanoseconds;
  };

  // The store of "mock://", emptied.
  static MemoryStore& fresh() {
    static MemoryStore* const store = [] {
      auto owner = std::make_unique<MemoryStore>();
      MemoryStore* const added = owner.get();
      add_file_store("mock", std::move(owner));
      return added;
    }();
    store->files.clear();
    store->before_change = [] {};
    return *store;
  }

  void put(const std::string& path, std::string_view bytes) { files[path] = {std::string(bytes), ++clock}; }

  FileStatus status(const std::string& path) override {
    if (!names_in(path).empty()) return {FileStatus::Kind::kDirectory};
    return {FileStatus::Kind::kFile, at(path).bytes.size(), at(path).modified_nanoseconds};
  }

  std::vector<std::string> list(const std::string& directory) override {
    const std::set<std::string> names = names_in(directory);
    if (names.empty()) throw file_error("list", directory, ENOENT);
    return {names.begin(), names.end()};
  }

  std::string fetch(const std::string& path, uint64_t offset, uint64_t count) override {
    ++fetches;
    return at(path).bytes.substr(std::min<uint64_t>(offset, at(path).bytes.size()), count);
  }

  std::unique_ptr<Writer> create_draft(const std::string& path) override {
    before_change();
    return std::make_unique<Upload>(*this, path);
  }

  void make_directories(const std::string& /*directory*/) override {}

  void remove(const std::string& path) override {
    before_change();
    if (files.erase(path) == 0) throw file_error("remove", path, ENOENT);
  }

  void remove_tree(const std::string& path) override {
    std::erase_if(files, [&](const auto& file) { return file.first == path || file.first.starts_with(path + '/'); });
  }

  void rename(const std::string& from, const std::string& to) override {
    before_change();
    put(to, at(from).bytes);
    remove(from);
  }

  std::map<std::string, File> files;
  std::function<void()> before_change;  // It may throw.
  int64_t clock = 0;                    // It stays in 1970, so every draft counts as abandoned.
  int fetches = 0;

 private:
  struct Upload final : Writer {
    Upload(MemoryStore& store, std::string path) : store(store), path(std::move(path)) {}

    void write(std::string_view more) override {
      store.before_change();
      bytes += more;
    }
    void close() override {
      store.before_change();
      store.put(path, bytes);
    }

    MemoryStore& store;
    std::string path;
    std::string bytes;
  };

  const File& at(const std::string& path) const {
    if (!files.contains(path)) throw file_error("open", path, ENOENT);
    return files.at(path);
  }

  std::set<std::string> names_in(const std::string& directory) const {
    const std::string start = join_path(directory, "");
    std::set<std::string> names;
    for (const auto& [path, file] : files) {
      if (path.starts_with(start)) names.insert(path.substr(start.size(), path.find('/', start.size()) - start.size()));
    }
    return names;
  }
};

}  // namespace tensormill
