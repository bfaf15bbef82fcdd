#include "graph/op_library.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdio>
#include <list>
#include <mutex>
#include <set>
#include <utility>

#include "formats/shared_object.h"
#include "graph/op_check.h"

namespace tensormill {
namespace {

struct Family {
  void (*define)(OpRegistry&);
  std::string built_for;
  void* loaded_with = nullptr;  // The library whose loading brought it in, which may only depend on its own.
  bool is_defined = false;
  std::vector<const OpDef*> ops;
};

// Every OpFamily of the process. A library's constructors run only once, so this is how a second load finds them.
class Families {
 public:
  static Families& global() {
    static auto* const families = new Families;
    return *families;
  }

  void add(Family family) {
    const std::scoped_lock lock(mutex_);
    list_.push_back(std::move(family));
  }

  std::vector<Family*> all() {
    const std::scoped_lock lock(mutex_);
    std::vector<Family*> result;
    for (Family& family : list_) result.push_back(&family);
    return result;
  }

 private:
  std::mutex mutex_;  // Never held around a call to the dynamic loader, which calls add() under its own lock.
  std::list<Family> list_;
};

// Where this thread's new families wait while load_op_library() is in dlopen().
thread_local std::vector<Family>* arrivals = nullptr;

// All of them or none.
void define_together(const std::vector<Family*>& families, void (*check)(const OpDef&)) {
  OpRegistry staged;
  std::vector<const OpDef*> earlier;
  for (Family* family : families) {
    if (family->built_for != kVersion) {
      throw failed_precondition("It was built for Tensormill {}, but this is {}. Compile it again", family->built_for,
                                kVersion);
    }
    family->define(staged);
    family->ops = staged.all();
    std::erase_if(family->ops, [&](const OpDef* op) { return std::ranges::count(earlier, op) > 0; });
    earlier = staged.all();
  }
  if (check != nullptr) std::ranges::for_each(earlier, [&](const OpDef* op) { check(*op); });
  OpRegistry::global().absorb(std::move(staged));  // The definitions keep their addresses.
  for (Family* family : families) family->is_defined = true;
}

void refuse_tensorflow_library(const std::string& path) {
  const std::string names = linked_names(path);
  if (names.find("libtensorflow_framework") != std::string::npos ||
      names.find("_ZN10tensorflow") != std::string::npos) {
    throw failed_precondition(
        "It was built for TensorFlow, whose C++ classes Tensormill lacks. docs/custom_ops.md shows how to port an op");
  }
}

// Opens the library, and records the families that come with it.
void* open_library(const std::string& path) {
  if (path.empty()) throw not_found("The path is empty");
  if (path.find('/') != std::string::npos) refuse_tensorflow_library(path);
  std::vector<Family> arrived;
  std::vector<Family>* const outer = std::exchange(arrivals, &arrived);
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  arrivals = outer;
  if (library == nullptr) {
    const std::string reason = dlerror();
    const size_t symbol = reason.find("undefined symbol");
    if (symbol != std::string::npos && reason.find("10tensormill", symbol) != std::string::npos) {
      throw failed_precondition("It was built for another version of Tensormill than {}, or is not linked to it ({})",
                                kVersion, reason);
    }
    const bool is_searched_for = path.find('/') == std::string::npos;
    throw not_found("{}{}", reason,
                    is_searched_for ? fmt::format(". For a file in this folder, write ./{}", path) : "");
  }
  for (Family& family : arrived) {
    family.loaded_with = library;
    Families::global().add(std::move(family));
  }
  return library;
}

bool belongs_to(const Family& family, void* library) {
  link_map* wanted = nullptr;
  link_map* found = nullptr;
  Dl_info unused;
  dlinfo(library, RTLD_DI_LINKMAP, &wanted);
  dladdr1(reinterpret_cast<void*>(family.define), &unused, reinterpret_cast<void**>(&found), RTLD_DL_LINKMAP);
  return family.loaded_with == library || found == wanted;
}

}  // namespace

OpFamily::OpFamily(void (*define)(OpRegistry&), const char* built_for) noexcept {
  Family family{.define = define, .built_for = built_for};
  if (arrivals != nullptr) {
    arrivals->push_back(std::move(family));
    return;
  }
  try {
    define_together({&family}, nullptr);
  } catch (...) {
    // The family is linked into the program, so there is no caller to tell.
    std::fprintf(stderr, "Tensormill left out a family of ops: %s\n", current_error().what());
  }
  Families::global().add(std::move(family));
}

std::vector<const OpDef*> load_op_library(const std::string& path) {
  static std::recursive_mutex loading;  // A library's definitions may load another.
  const std::scoped_lock lock(loading);
  try {
    void* const library = open_library(path);
    std::vector<Family*> families = Families::global().all();
    std::erase_if(families, [&](const Family* family) { return !belongs_to(*family, library); });
    if (families.empty()) throw invalid_argument("It defines no ops: none of its files has an OpFamily");

    std::vector<Family*> waiting = families;
    std::erase_if(waiting, [](const Family* family) { return family->is_defined; });
    define_together(waiting, check_library_role);

    std::vector<const OpDef*> ops;
    for (const Family* family : families) ops.insert(ops.end(), family->ops.begin(), family->ops.end());
    return ops;
  } catch (...) {
    const Error error = current_error();
    throw Error(error.code(), fmt::format("{}\n  in op library {}", error.what(), path));
  }
}

bool is_built_in(const OpDef& op) {
  static const std::set<const OpDef*> built_in = [] {
    const auto file_of = [](auto* function) {
      Dl_info info{};
      dladdr(reinterpret_cast<void*>(function), &info);
      return info.dli_fbase;
    };
    std::set<const OpDef*> ops;
    for (const Family* family : Families::global().all()) {
      if (file_of(family->define) == file_of(&open_library)) ops.insert(family->ops.begin(), family->ops.end());
    }
    return ops;
  }();
  return built_in.contains(&op);
}

}  // namespace tensormill
