// What a store gets by default, and that a store's failures lose nothing.
#include "base/file_store.h"

#include "formats/checkpoint/reader.h"
#include "formats/checkpoint/writer.h"
#include "memory_store.h"
#include "temporary_directory.h"

namespace tensormill {
namespace {

using testing::ElementsAre;

TEST(Paths, AUrlHasARoot) {
  EXPECT_EQ(directory_of("s3://bucket/a"), "s3://bucket");
  EXPECT_EQ(directory_of("memory://a"), "memory://");
  EXPECT_EQ(directory_of("file:///a"), "file:///");
  EXPECT_EQ(directory_of("/a"), "/");
  EXPECT_TRUE(is_local("runs/http://a"));
  EXPECT_THAT([] { exists("nosuchscheme://a"); }, Fails(Code::kUnimplemented, "nosuchscheme"));
  EXPECT_THAT([] { add_file_store("file", nullptr); }, Fails(Code::kInvalidArgument, "scheme"));
}

TEST(FileStore, ReadingFetchesAheadAndNeverMixesVersions) {
  MemoryStore& store = MemoryStore::fresh();
  const std::string large = std::string(7'000'000, 'x') + "end";
  replace_file("mock://a", large);
  const InputFile file("mock://a");
  const int fetches = store.fetches;
  std::string read;
  for_each_chunk(file, [&](std::string_view chunk) { read += chunk; });
  EXPECT_TRUE(read == large);
  EXPECT_EQ(store.fetches - fetches, 3);

  replace_file("mock://a", large);
  EXPECT_THAT([&] { file.read_all(); }, Fails(Code::kAborted, "mock://a was replaced"));
}

TEST(FileStore, AFailedFlushKeepsWhatWasFlushedAndCanBeRepeated) {
  MemoryStore& store = MemoryStore::fresh();
  OutputFile file("mock://a", OutputFile::IfExists::kFail);
  file.append("one");
  file.flush();
  file.append("two");
  store.before_change = [] { throw resource_exhausted("The disk is full"); };
  EXPECT_THAT([&] { file.flush(); }, Fails(Code::kResourceExhausted, "full"));
  EXPECT_EQ(InputFile("mock://a").read_all(), "one");
  store.before_change = [] {};
  file.flush();
  EXPECT_EQ(InputFile("mock://a").read_all(), "onetwo");
  EXPECT_THAT([] { OutputFile("mock://a", OutputFile::IfExists::kFail); }, Fails(Code::kAlreadyExists, "mock://a"));
}

// Two shards, merged into "mock://run/model".
void save_in_parts(int version) {
  const std::vector<std::string> parts{"mock://parts/a", "mock://parts/b"};
  for (const std::string& part : parts) write_checkpoint(part, {{{name_of(part), Tensor::scalar(version)}}});
  merge_checkpoints(parts, "mock://run/model");
}

void save_whole(int version) {
  const std::vector<SavedTensor> tensors{{"a", Tensor::scalar(version)}, {"b", Tensor::scalar(version)}};
  write_checkpoint("mock://run/model", tensors);
}

int saved_version() {
  const CheckpointReader reader("mock://run/model");
  EXPECT_TRUE(reader.read("a") == reader.read("b"));
  return *reader.read("a").data<int>();
}

// `failures` changes in a row fail, from each change in turn. Meanwhile a reader looks before every change.
void fail_everywhere(void (*save)(int), int failures) {
  std::set<int> versions;
  for (int first = 0, changes = 0; first <= changes; ++first) {
    MemoryStore& store = MemoryStore::fresh();
    save(1);
    changes = 0;
    store.before_change = [&] {
      versions.insert(saved_version());
      if (const int since = changes++ - first; since >= 0 && since < failures) throw resource_exhausted("Full");
    };
    try {
      save(2);
      EXPECT_EQ(saved_version(), 2);
    } catch (const Error& error) {
      EXPECT_STREQ(error.what(), "Full");
    }
    versions.insert(saved_version());

    store.before_change = [] {};
    save_whole(3);
    EXPECT_THAT(list_directory("mock://run"), ElementsAre("model.data-00000-of-00001", "model.index"));
  }
  EXPECT_THAT(versions, ElementsAre(1, 2));
}

TEST(FileStore, AReaderSeesAWholeCheckpointWhereverASaveFails) {
  for (const auto save : {save_whole, save_in_parts}) {
    fail_everywhere(save, 1);
    fail_everywhere(save, 1000);
  }
}

}  // namespace
}  // namespace tensormill
