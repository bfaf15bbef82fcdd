#include "base/file_system.h"

#include "temporary_directory.h"

namespace tensormill {
namespace {

using testing::ElementsAre;
using FileSystem = InTemporaryDirectory;

TEST_F(FileSystem, ErrorsHaveTensorFlowsCodesAndNameTheFile) {
  overwrite("file", "abc");
  EXPECT_THAT([&] { InputFile(path("absent")); }, Fails(Code::kNotFound, path("absent")));
  EXPECT_THAT([&] { InputFile{directory}; }, Fails(Code::kFailedPrecondition, directory));
  EXPECT_THAT([&] { make_directories(path("file/a")); }, Fails(Code::kFailedPrecondition, path("file")));
  EXPECT_THAT([&] { OutputFile(path("file"), OutputFile::IfExists::kFail); },
              Fails(Code::kAlreadyExists, path("file")));
  EXPECT_THAT([&] { remove_file(path("file") + '\0' + "x"); }, Fails(Code::kInvalidArgument, "zero byte"));
  std::string four(4, ' ');
  EXPECT_THAT([&] { InputFile(path("file")).read(0, four); }, Fails(Code::kDataLoss, path("file")));
}

TEST_F(FileSystem, SmallAndLargeWritesKeepTheirOrder) {
  const std::string large(1 << 20, 'x');
  OutputFile file(path("file"), OutputFile::IfExists::kFail);
  for (const std::string& bytes : {std::string("a"), large, std::string("b")}) file.append(bytes);
  file.flush();
  EXPECT_EQ(contents("file"), "a" + large + "b");
}

TEST_F(FileSystem, ADraftIsInvisibleUntilCommitted) {
  replace_file(path("file"), "old");
  Draft(path("file")).file().append("dropped");
  Draft draft(path("file"));
  draft.file().append("new");
  draft.file().flush();
  EXPECT_EQ(contents("file"), "old");
  draft.commit(path("file"));
  EXPECT_EQ(contents("file"), "new");
  EXPECT_THAT(files(), ElementsAre("file"));
}

TEST_F(FileSystem, AFileThatCannotBeLinkedIsCopied) {
  std::string elsewhere = "/dev/shm/tensormill-XXXXXX";  // Links do not cross file systems.
  if (mkdtemp(elsewhere.data()) == nullptr) GTEST_SKIP() << "There is no second file system";
  const std::string bytes = std::string(600'000, 'x') + "end";
  replace_file(elsewhere + "/file", bytes);
  overwrite("copy", "old");
  duplicate_file(elsewhere + "/file", path("copy"));
  std::filesystem::remove_all(elsewhere);
  EXPECT_TRUE(contents("copy") == bytes);
}

TEST_F(FileSystem, ReplacingAFileSweepsAllButTheMarksOfOthers) {
  overwrite(".file.0123abcd.tensormill-draft", "");
  overwrite(".other.0123abcd.tensormill-draft", "half");
  overwrite(".mark.0123abcd.tensormill-draft", "");
  replace_file(path("file"), "new");
  EXPECT_THAT(files(), ElementsAre(".mark.0123abcd.tensormill-draft", "file"));
}

TEST_F(FileSystem, SweepingTakesOnlyAbandonedDrafts) {
  overwrite(".dead.0123abcd.tensormill-draft", "");
  overwrite(".other", "");
  Draft live(path("live"));
  std::vector<std::string> recovered;
  sweep_drafts(directory, [&](const std::string& path) { recovered.push_back(path); });
  live.commit(path("live"));
  EXPECT_THAT(recovered, ElementsAre(path("dead")));
  EXPECT_THAT(files(), ElementsAre(".other", "live"));
}

}  // namespace
}  // namespace tensormill
