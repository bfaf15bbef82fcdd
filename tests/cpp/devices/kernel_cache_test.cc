#include "devices/cpu/kernel_cache.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "base/counters.h"
#include "compiler/codegen/kernel_case.h"
#include "devices/cpu/disk_cache.h"

namespace tensormill::cpu {
namespace {

namespace fs = std::filesystem;
using codegen::KernelCase;

class CacheTest : public testing::Test {
 protected:
  CacheTest() {
    std::string pattern = testing::TempDir() + "kernel_cache_XXXXXX";
    root_ = mkdtemp(pattern.data());
    set_variable("TENSORMILL_CACHE_DIR", root_.c_str());
  }
  ~CacheTest() override {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    fs::remove_all(root_);
  }

  // Null removes it.
  void set_variable(const char* name, const char* value) {
    const char* old = std::getenv(name);
    saved_.emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    value != nullptr ? setenv(name, value, 1) : unsetenv(name);
  }

  std::vector<fs::path> files() const {
    std::vector<fs::path> paths;
    for (const auto& entry : fs::recursive_directory_iterator(root_)) {
      if (entry.is_regular_file()) paths.push_back(entry.path());
    }
    return paths;
  }

  fs::path root_;
  std::map<std::string, std::optional<std::string>> saved_;
};
using DiskCacheTest = CacheTest;
using KernelCacheTest = CacheTest;

// A kernel that this process has not seen. It calls SLEEF and has constants, so loading it must relocate.
KernelCase new_kernel() {
  static int length = 0;
  KernelCase test({11});
  auto value = test.load(random_integers(DType::kFloat32, 11, 0, 9), {{1}});
  for (int i = ++length; i > 0; --i) value = test.map(ir::Fn::kNeg, DType::kFloat32, {value});
  test.store(Tensor::filled(DType::kFloat32, {11}, 0), {{1}}, ir::Fn::kCopy,
             test.map(ir::Fn::kSin, DType::kFloat32, {value}), 1);
  return test;
}

// How many compilations it takes to run `test` correctly, or 99 if it does not.
int compilations_for(const KernelCase& test) {
  const int64_t before = counters().compiled_kernels;
  test.check(compile_kernels(std::array{&test.kernel()})[0]);
  return testing::Test::HasFailure() ? 99 : static_cast<int>(counters().compiled_kernels - before);
}

int compilations_in_a_child(const KernelCase& test) {
  const pid_t child = fork();
  if (child == 0) _exit(compilations_for(test));
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST_F(KernelCacheTest, CompilesEachKernelOnce) {
  const KernelCase first = new_kernel();
  const KernelCase second = new_kernel();
  const ir::Kernel copy = first.kernel();
  const int64_t misses = counters().kernels;
  const int64_t compilations = counters().compiled_kernels;

  std::vector<ir::KernelFunction> results[4];
  std::vector<std::thread> threads;
  for (auto& result : results) {
    threads.emplace_back([&] { result = compile_kernels(std::array{&first.kernel(), &second.kernel(), &copy}); });
  }
  for (std::thread& thread : threads) thread.join();

  EXPECT_EQ(counters().kernels - misses, 2);
  EXPECT_EQ(counters().compiled_kernels - compilations, 2);
  for (const auto& result : results) EXPECT_EQ(result, (std::vector{results[0][0], results[0][1], results[0][0]}));
  first.check(results[0][0]);
  second.check(results[0][1]);
  EXPECT_TRUE(compile_kernels({}).empty());
}

TEST_F(KernelCacheTest, AnotherProcessLoadsFromDiskAndRepairsDamage) {
  const KernelCase test = new_kernel();
  EXPECT_EQ(compilations_in_a_child(test), 1);
  EXPECT_EQ(compilations_in_a_child(test), 0);
  ASSERT_EQ(files().size(), 1);
  fs::resize_file(files()[0], fs::file_size(files()[0]) - 1);
  EXPECT_EQ(compilations_in_a_child(test), 1);
  EXPECT_EQ(compilations_for(test), 0);
}

TEST_F(KernelCacheTest, WorksWithoutADisk) {
  std::ofstream(root_ / "file") << "not a directory";
  for (const fs::path& directory : {fs::path(), root_ / "file"}) {
    set_variable("TENSORMILL_CACHE_DIR", directory.c_str());
    const KernelCase test = new_kernel();
    EXPECT_EQ(compilations_in_a_child(test), 1);
    EXPECT_EQ(compilations_for(test), 1);
    EXPECT_EQ(compilations_for(test), 0);
  }
  EXPECT_EQ(files().size(), 1);
}

TEST_F(KernelCacheTest, AChildForkedDuringCompilationCanCompile) {
  compilations_for(new_kernel());
  const KernelCase for_child = new_kernel();
  const std::vector<KernelCase> for_parent{new_kernel(), new_kernel(), new_kernel(), new_kernel()};
  set_variable("TENSORMILL_CACHE_DIR", "");
  std::thread compiler([&] {
    for (const KernelCase& test : for_parent) compile_kernels(std::array{&test.kernel()});
  });
  for (int i = 0; i < 3; ++i) EXPECT_EQ(compilations_in_a_child(for_child), 1);
  compiler.join();
}

TEST_F(DiskCacheTest, AnyDamageIsAMiss) {
  const DiskCache cache(root_);
  EXPECT_EQ(cache.find("key"), std::nullopt);
  cache.insert("key", "value");
  EXPECT_EQ(cache.find("key"), "value");
  const fs::path path = files().at(0);
  std::string good;
  std::getline(std::ifstream(path), good, '\0');

  const auto find_after_writing = [&](const std::string& contents) {
    std::ofstream(path) << contents;
    return cache.find("key");
  };
  for (size_t i = 0; i < good.size(); ++i) {
    std::string flipped = good;
    flipped[i] ^= 1;
    EXPECT_EQ(find_after_writing(flipped), std::nullopt);
    EXPECT_EQ(find_after_writing(good.substr(0, i)), std::nullopt);
  }
  EXPECT_EQ(find_after_writing(good + "x"), std::nullopt);
  EXPECT_EQ(find_after_writing(good), "value");
}

TEST_F(DiskCacheTest, AnEntryAnswersOnlyForItsOwnKey) {
  const DiskCache cache(root_);
  cache.insert("one", "1");
  cache.insert("two", "2");
  const std::vector<fs::path> paths = files();
  fs::rename(paths.at(0), paths.at(1));
  EXPECT_EQ(cache.find("one"), std::nullopt);
  EXPECT_EQ(cache.find("two"), std::nullopt);
}

TEST_F(DiskCacheTest, TrustsNothingThatOthersCanWrite) {
  const fs::path directory = root_ / "a" / "b";
  DiskCache(directory).insert("key", "value");
  EXPECT_EQ(fs::status(directory).permissions(), fs::perms::owner_all);
  for (const fs::path& path : {directory, files().at(0)}) {
    fs::permissions(path, fs::perms::group_write, fs::perm_options::add);
    EXPECT_EQ(DiskCache(directory).find("key"), std::nullopt);
    fs::permissions(path, fs::perms::group_write, fs::perm_options::remove);
    EXPECT_EQ(DiskCache(directory).find("key"), "value");
  }
}

TEST_F(DiskCacheTest, StaysWithinItsCapacity) {
  constexpr int64_t kCapacity = 200000;
  const DiskCache cache(root_, kCapacity);
  for (int i = 0; i < 500; ++i) cache.insert(std::to_string(i), std::string(1000, 'x'));
  cache.insert("large", std::string(kCapacity, 'x'));
  int64_t total = 0;
  for (const fs::path& path : files()) total += fs::file_size(path);
  EXPECT_LE(total, kCapacity);
  EXPECT_GT(total, kCapacity / 2);
  EXPECT_NE(cache.find("499"), std::nullopt);
}

TEST_F(DiskCacheTest, FollowsTheEnvironment) {
  set_variable("HOME", root_.c_str());
  set_variable("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(kernel_cache_directory(), root_ / "kernels");
  set_variable("TENSORMILL_CACHE_DIR", "");
  EXPECT_EQ(kernel_cache_directory(), "");
  set_variable("TENSORMILL_CACHE_DIR", nullptr);
  EXPECT_EQ(kernel_cache_directory(), "/xdg/tensormill/kernels");
  set_variable("XDG_CACHE_HOME", "relative");
  EXPECT_EQ(kernel_cache_directory(), root_ / ".cache/tensormill/kernels");
  const bool gave_away = geteuid() == 0 && chown(root_.c_str(), 1, 1) == 0;
  if (!gave_away) set_variable("HOME", geteuid() == 0 ? (root_ / "missing").c_str() : "/");
  EXPECT_EQ(kernel_cache_directory(), "");
  set_variable("HOME", nullptr);
  EXPECT_EQ(kernel_cache_directory(), "");
}

}  // namespace
}  // namespace tensormill::cpu
