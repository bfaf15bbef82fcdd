#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "formats/checkpoint/reader.h"
#include "formats/checkpoint/writer.h"
#include "temporary_directory.h"

namespace tensormill {
namespace {

using testing::ElementsAre;

const std::string kIndex = "model.index";
const std::string kData = "model.data-00000-of-00001";

Tensor strings(const std::vector<std::string>& values) {
  Tensor tensor(DType::kString, {std::ssize(values)});
  std::ranges::copy(values, tensor.data<std::string>());
  return tensor;
}

Tensor integers(const Dims& dims, const Dims& values) {
  return Tensor::of_integers(DType::kInt32, values).reshaped(dims);
}

class Checkpoint : public InTemporaryDirectory {
 protected:
  std::string prefix() const { return path("model"); }
  void save(const std::vector<SavedTensor>& tensors) const { write_checkpoint(prefix(), tensors); }

  // Versions differ in size as well as in content.
  void save_version(int version, const std::string& name = "model") const {
    const std::vector<SavedTensor> tensors{{"weights", Tensor::filled(DType::kFloat32, {version + 1}, version)},
                                           {"version", Tensor::scalar(version)}};
    write_checkpoint(path(name), tensors);
  }

  int load_version() const {
    const CheckpointReader reader(prefix());
    const int version = *reader.read("version").data<int>();
    EXPECT_TRUE(reader.read("weights") == Tensor::filled(DType::kFloat32, {version + 1}, version));
    return version;
  }
};

TEST_F(Checkpoint, EveryDTypeRoundTrips) {
  std::vector<SavedTensor> tensors{{"text", strings({"", std::string(300, '\0'), "abc"})}, {"no text", strings({})}};
  for (int number = 1; number < 32; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!kPlainTypes.contains(dtype)) continue;
    for (const Dims& dims : {Dims{}, Dims{0, 3}, Dims{3, 50'001}}) {
      tensors.push_back({to_string(dtype) + to_string(dims), Tensor::filled(dtype, dims, number)});
    }
  }
  save(tensors);
  const CheckpointReader reader(prefix());
  reader.check_sizes();
  EXPECT_EQ(reader.names().size(), tensors.size());
  for (const SavedTensor& tensor : tensors) EXPECT_TRUE(reader.read(tensor.name) == tensor.value) << tensor.name;
  EXPECT_THAT([&] { reader.read("absent"); }, Fails(Code::kNotFound, "Key absent not found"));
}

TEST_F(Checkpoint, SlicesAreReadHoweverTheyWereCut) {
  save({{"w", integers({2, 1}, {0, 3}), TensorSlice::parse("2 3 -:0,1")},
        {"w", integers({2, 2}, {1, 2, 4, 5}), TensorSlice::parse("2 3 -:1,2")},
        {"half", integers({1}, {7}), TensorSlice::parse("2 1,1")},
        {"plain", integers({2, 2}, {0, 1, 2, 3})}});
  const CheckpointReader reader(prefix());
  EXPECT_THAT(reader.names(), ElementsAre("half", "plain", "w"));
  EXPECT_TRUE(reader.read("w") == integers({2, 3}, {0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(reader.read("w", *TensorSlice::parse("2 3 1,1:0,2")) == integers({1, 2}, {3, 4}));
  EXPECT_TRUE(reader.read("plain", *TensorSlice::parse("2 2 -:1,1")) == integers({2, 1}, {1, 3}));
  EXPECT_TRUE(reader.read("half", *TensorSlice::parse("2 1,1")) == integers({1}, {7}));
  EXPECT_THAT([&] { reader.read("half"); }, Fails(Code::kInvalidArgument, "only some slices"));
  EXPECT_THAT([&] { reader.read("w", TensorSlice(Dims{3, 2})); }, Fails(Code::kInvalidArgument, "has shape"));
  for (const char* text : {"2 3 -", "2 1,2", "2 -1,1", "2 x", "2 1", "2 1,9223372036854775807"}) {
    EXPECT_THAT([&] { TensorSlice::parse(text); }, Fails(Code::kInvalidArgument, "slice")) << text;
  }
}

TEST_F(Checkpoint, ARefusedSaveLeavesTheOldOne) {
  save_version(1);
  const Tensor two = integers({2}, {1, 2});
  EXPECT_THAT([&] { save({{"a", two}, {"a", two}}); }, Fails(Code::kInvalidArgument, "Two tensors"));
  EXPECT_THAT([&] { save({{"", two}}); }, Fails(Code::kInvalidArgument, "needs a name"));
  EXPECT_THAT([&] { save({{"a", two, TensorSlice::parse("3 0,2")}, {"a", two, TensorSlice::parse("3 1,2")}}); },
              Fails(Code::kInvalidArgument, "overlap"));
  EXPECT_THAT([&] { save({{"a", Tensor(DType::kResource, {})}}); }, Fails(Code::kUnimplemented, "resource"));
  EXPECT_EQ(load_version(), 1);
  EXPECT_THAT(files(), ElementsAre(kData, kIndex));
}

TEST_F(Checkpoint, DamageIsDataLossNamingTheFileOrElseHarmless) {
  const std::vector<SavedTensor> tensors{{"numbers", integers({3}, {1, 2, 3})}, {"text", strings({"ab", "", "c"})}};
  save(tensors);
  for (const std::string& name : {kIndex, kData}) {
    const std::string intact = contents(name);
    for (size_t i = 0; i < intact.size(); ++i) {
      overwrite(name, intact.substr(0, i));
      EXPECT_THAT([&] { CheckpointReader(prefix()).check_sizes(); }, Fails(Code::kDataLoss, path(name)));
      for (const int flip : {0x01, 0x80, 0xff}) {
        std::string bytes = intact;
        bytes[i] = static_cast<char>(bytes[i] ^ flip);
        overwrite(name, bytes);
        try {
          const CheckpointReader reader(prefix());
          for (const SavedTensor& tensor : tensors) EXPECT_TRUE(reader.read(tensor.name) == tensor.value);
          EXPECT_EQ(name, kIndex) << "Only an index has padding";
        } catch (const Error& error) {
          EXPECT_THAT([&] { throw error; }, Fails(Code::kDataLoss, path(name)));
        }
      }
    }
    remove_file(path(name));
    EXPECT_THAT([&] { CheckpointReader{prefix()}; }, Fails(Code::kNotFound, path(name)));
    overwrite(name, intact);
  }
}

TEST_F(Checkpoint, ReadersAndWritersShareAPrefix) {
  save_version(0);
  std::atomic<int> writers = 2;
  const auto write = [&](int first) {
    for (int version = first; version < first + 20; ++version) save_version(version);
    --writers;
  };
  const std::jthread one(write, 100);
  const std::jthread other(write, 200);
  while (writers > 0) load_version();
  EXPECT_THAT(load_version(), testing::AnyOf(119, 219));
  EXPECT_THAT(files(), ElementsAre(kData, kIndex));
}

TEST_F(Checkpoint, DeletionTakesOnlyItsOwnFiles) {
  save_version(1);
  save_version(2, "model-2");
  overwrite(kData + ".backup", "");
  delete_checkpoint(prefix());
  delete_checkpoint(path("absent/model"));
  EXPECT_THAT(files(), ElementsAre("model-2.data-00000-of-00001", "model-2.index", kData + ".backup"));
}

enum class Outcome { kKilled, kFinished, kCannotTrace };

// Runs `work` in a child, and kills it as it enters a system call, after letting `calls` of them through.
Outcome kill_after_system_calls(int calls, const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(1);
    raise(SIGSTOP);
    work();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (!WIFSTOPPED(status)) return Outcome::kCannotTrace;
  for (int stops = 0; stops <= 2 * calls; ++stops) {  // One on the way into a call, and one on the way out.
    ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
    waitpid(child, &status, 0);
    if (!WIFSTOPPED(status)) return Outcome::kFinished;
  }
  kill(child, SIGKILL);
  waitpid(child, &status, 0);
  return Outcome::kKilled;
}

TEST_F(Checkpoint, AKillAtAnySystemCallLeavesTheOldOrTheNewAndIsSwept) {
  std::vector<int> versions;
  for (Outcome outcome = Outcome::kKilled; outcome == Outcome::kKilled;) {
    save_version(1);
    outcome = kill_after_system_calls(std::ssize(versions), [&] { save_version(2); });
    if (outcome == Outcome::kCannotTrace) GTEST_SKIP() << "ptrace is not allowed here";
    versions.push_back(load_version());

    save_version(3, "other");
    delete_checkpoint(path("other"));
    EXPECT_THAT(files(), ElementsAre(testing::StartsWith("model.data-00000-of-"), kIndex));
    EXPECT_EQ(load_version(), versions.back());
  }
  EXPECT_TRUE(std::ranges::is_sorted(versions));
  EXPECT_EQ(versions.front(), 1);
  EXPECT_EQ(versions.back(), 2);
}

}  // namespace
}  // namespace tensormill
