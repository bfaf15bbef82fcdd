// The store of every scheme that has none in C++. It calls files/urls.py, which is imported on first use.
//
// It holds the GIL only within a call, and takes no lock meanwhile. Only a draft keeps a Python object between calls.
#include <nanobind/stl/tuple.h>

#include <tuple>
#include <utility>

#include "base/file_store.h"
#include "python/in_python.h"
#include "python/paths.h"

namespace tensormill::python {
namespace {

std::string contents_of(nb::handle bytes) {
  const auto checked = nb::cast<nb::bytes>(bytes);
  return {checked.c_str(), checked.size()};
}

// `function` is the verb of an error's message. Gives what `convert` makes of the function's result. `arguments` and
// `convert` run with the GIL.
template <typename Arguments, typename Convert>
auto call(const char* function, const std::string& url, Arguments arguments, Convert convert) {
  c_path(url);  // It refuses a zero byte.
  InPython python;
  try {
    const auto checked = [](auto action) {
      nb::object result = nb::steal(or_sleep_at_exit(action));
      if (!result.is_valid()) throw nb::python_error();
      return result;
    };
    const nb::object urls = checked([] { return PyImport_ImportModule("tensormill.files.urls"); });
    const nb::object path = nb::cast(Path{url});
    const nb::tuple rest = arguments();
    const nb::object answer =
        checked([&] { return PyObject_CallMethod(urls.ptr(), "answer", "sOO", function, path.ptr(), rest.ptr()); });
    if (const int code = nb::cast<int>(answer[0])) throw Error(static_cast<Code>(code), contents_of(answer[1]));
    return convert(nb::object(answer[1]));
  } catch (nb::python_error& error) {
    throw python.interrupted_by(error);
  }
}

nb::tuple no_arguments() { return nb::make_tuple(); }
void no_result(const nb::object& /*none*/) {}

class UrlWriter final : public FileStore::Writer {
 public:
  explicit UrlWriter(std::string url)
      : url_(std::move(url)),
        file_(call("create", url_, no_arguments, [](nb::object file) { return file.release(); })) {}
  UrlWriter(const UrlWriter&) = delete;
  UrlWriter& operator=(const UrlWriter&) = delete;

  ~UrlWriter() override {
    try {
      call("finish", url_, [&] { return nb::make_tuple(nb::steal(file_)); }, no_result);
    } catch (const Error&) {  // What is left is a draft, which will be swept.
    }
  }

  void write(std::string_view bytes) override {
    call("write", url_, [&] { return nb::make_tuple(file_, nb::bytes(bytes.data(), bytes.size())); }, no_result);
  }

  void close() override {
    call("finish", url_, [&] { return nb::make_tuple(file_); }, no_result);
  }

 private:
  std::string url_;
  nb::handle file_;  // Owned, but dropped only with the GIL.
};

class UrlStore final : public FileStore {
 public:
  FileStatus status(const std::string& path) override {
    return call("inspect", path, no_arguments, [](const nb::object& found) {
      const auto [is_directory, size, time, version] = nb::cast<std::tuple<bool, uint64_t, int64_t, Path>>(found);
      return FileStatus{is_directory ? FileStatus::Kind::kDirectory : FileStatus::Kind::kFile, size, time,
                        version.text};
    });
  }

  std::vector<std::string> list(const std::string& directory) override {
    return call("list", directory, no_arguments, [](const nb::object& found) {
      std::vector<std::string> names;
      for (const nb::handle name : found) names.push_back(nb::cast<Path>(name).text);
      return names;
    });
  }

  std::string fetch(const std::string& path, uint64_t offset, uint64_t count) override {
    return call("read", path, [&] { return nb::make_tuple(offset, count); }, contents_of);
  }

  std::unique_ptr<Writer> create_draft(const std::string& path) override { return std::make_unique<UrlWriter>(path); }

  void make_directories(const std::string& directory) override { call("make", directory, no_arguments, no_result); }

  void remove(const std::string& path) override { call("remove", path, no_arguments, no_result); }
  void remove_tree(const std::string& path) override { call("remove_all_of", path, no_arguments, no_result); }

  void remove_if_empty(const std::string& directory) override { call("prune", directory, no_arguments, no_result); }

  void rename(const std::string& from, const std::string& to) override {
    call("rename", from, [&] { return nb::make_tuple(Path{to}); }, no_result);
  }

  bool link(const std::string& from, const std::string& to) override {
    const auto succeeded = [](const nb::object& result) { return nb::cast<bool>(result); };
    return call("copy", from, [&] { return nb::make_tuple(Path{to}); }, succeeded);
  }
};

}  // namespace

void install_url_store() { set_fallback_file_store(std::make_unique<UrlStore>()); }

}  // namespace tensormill::python
