// The file system, for gfile. Whatever touches a file releases the GIL.
#include <nanobind/stl/unique_ptr.h>

#include "base/file_system.h"
#include "python/bindings.h"
#include "python/paths.h"

namespace tensormill::python {
namespace {

std::vector<Path> as_paths(std::vector<std::string> texts) {
  std::vector<Path> paths;
  paths.reserve(texts.size());
  for (std::string& text : texts) paths.push_back({std::move(text)});
  return paths;
}

void bind_functions_of_paths(nb::module_& module) {
  module.def("is_local", [](const Path& path) { return is_local(path.text); });
  module.def("scheme_of", [](const Path& path) { return std::string(scheme_of(path.text)); });
  module.def("real_path", [](const Path& path) { return Path{real_path(path.text)}; }, WithoutGil());
  module.def("file_status", [](const Path& path) { return store_of(path.text).status(path.text); }, WithoutGil());
  module.def("find_file", [](const Path& path) { return find_file(path.text); }, WithoutGil());
  module.def("list_directory", [](const Path& path) { return as_paths(list_directory(path.text)); }, WithoutGil());
  module.def("matching_paths", [](const Path& path) { return as_paths(matching_paths(path.text)); }, WithoutGil());
  module.def("make_directories", [](const Path& path) { make_directories(path.text); }, WithoutGil());
  module.def("remove_file", [](const Path& path) { store_of(path.text).remove(path.text); }, WithoutGil());
  module.def("remove_tree", [](const Path& path) { remove_tree(path.text); }, WithoutGil());
  module.def("rename_file", [](const Path& from, const Path& to) { rename_file(from.text, to.text); }, WithoutGil());
  module.def("copy_file", [](const Path& from, const Path& to) { copy_file(from.text, to.text); }, WithoutGil());
  module.def("replace_file", [](const Path& path, const nb::bytes& contents) {
    const std::string_view bytes = view_of(contents);
    without_gil([&] { replace_file(path.text, bytes); });
  });
  module.def("with_directory_lock", [](const Path& directory, const nb::callable& work) {
    const DirectoryLock lock = without_gil([&] { return DirectoryLock(directory.text); });
    work();
  });
  module.def("code_of_error_number", [](int number) { return static_cast<int>(file_error("", "", number).code()); });
  module.def("raise_file_error", [](std::string_view verb, const Path& path, int error_number) {
    throw file_error(verb, path.text, error_number);
  });
}

}  // namespace

void bind_files(nb::module_& module) {
  nb::class_<FileStatus>(module, "FileStatus")
      .def_ro("size", &FileStatus::size)
      .def_ro("modified_nanoseconds", &FileStatus::modified_nanoseconds)
      .def_prop_ro("is_file", [](const FileStatus& status) { return status.kind == FileStatus::Kind::kFile; })
      .def_prop_ro("is_directory",
                   [](const FileStatus& status) { return status.kind == FileStatus::Kind::kDirectory; });

  nb::class_<InputFile>(module, "InputFile")
      .def(
          "__init__", [](InputFile* file, const Path& path) { new (file) InputFile(path.text); }, WithoutGil())
      .def("size", &InputFile::size, WithoutGil())
      .def("read", [](const InputFile& file, uint64_t offset, size_t count) {
        std::string bytes(count, '\0');
        bytes.resize(without_gil([&] { return file.read_up_to(offset, bytes); }));
        return to_bytes(bytes);
      });

  nb::class_<FileStore::Editor>(module, "FileEditor")
      .def_prop_ro("descriptor", [](const FileStore::Editor& editor) { return editor.descriptor().get(); })
      .def("flush", [](FileStore::Editor& editor) { editor.flush(); }, WithoutGil());
  module.def(
      "edit_file", [](const Path& path, int flags) { return store_of(path.text).edit(path.text, flags); },
      WithoutGil());

  bind_functions_of_paths(module);
  install_url_store();
}

}  // namespace tensormill::python
