#include "formats/records.h"

#include "formats/crc32c.h"
#include "formats/event_writer.h"
#include "temporary_directory.h"

namespace tensormill {
namespace {

TEST(Crc32c, GivesTheStandardCheckValueAtEverySplit) {
  EXPECT_EQ(crc32c("123456789"), 0xe3069283);
  std::string bytes;
  for (int i = 0; i < 300; ++i) bytes += static_cast<char>(i * 37);
  for (size_t split = 0; split <= bytes.size(); ++split) {
    EXPECT_EQ(portable_crc32c(bytes.substr(split), crc32c(bytes.substr(0, split))), crc32c(bytes));
  }
}

TEST(Crc32c, LongRunsAgreeWithTheTablesAndCombine) {
  std::string bytes;
  for (int i = 0; i < 100'003; ++i) bytes += static_cast<char>(i * 37 + i / 251);
  EXPECT_EQ(crc32c(bytes, 5), portable_crc32c(bytes, 5));
  EXPECT_EQ(combine_crc32c(crc32c(bytes.substr(0, 3)), crc32c(bytes.substr(3)), 100'000), crc32c(bytes));
}

class Records : public InTemporaryDirectory {
 protected:
  void write(const std::vector<std::string>& payloads) const {
    OutputFile file(path("records"), OutputFile::IfExists::kTruncate);
    for (const std::string& payload : payloads) append_record(file, payload);
  }
};

TEST_F(Records, RoundTripAcrossBufferBoundaries) {
  std::vector<std::string> payloads;
  for (const int size : {0, 1, 200'000, 100'000, 1'000'000, 7}) payloads.emplace_back(size, static_cast<char>(size));
  write(payloads);
  RecordReader reader(path("records"));
  for (const std::string& payload : payloads) EXPECT_TRUE(reader.next() == payload);
  EXPECT_EQ(reader.next(), std::nullopt);
}

TEST_F(Records, ADamagedPayloadLosesOnlyItself) {
  write({"one", "two", "three"});
  std::string bytes = contents("records");
  bytes[bytes.find("two")] ^= 1;
  overwrite("records", bytes);
  RecordReader reader(path("records"));
  EXPECT_EQ(reader.next(), "one");
  EXPECT_THAT([&] { reader.next(); }, Fails(Code::kDataLoss, "offset 19 of " + path("records")));
  EXPECT_EQ(reader.next(), "three");
}

TEST_F(Records, EveryTruncationIsDataLossAndThenTheEnd) {
  write({"payload"});
  const std::string bytes = contents("records");
  for (size_t size = 1; size < bytes.size(); ++size) {
    overwrite("records", bytes.substr(0, size));
    RecordReader reader(path("records"));
    EXPECT_THAT([&] { reader.next(); }, Fails(Code::kDataLoss, "cut short"));
    EXPECT_EQ(reader.next(), std::nullopt);
  }
}

TEST_F(Records, ReopenedEventWritersKeepAllEventsInOrder) {
  for (int i = 0; i < 12; ++i) EventWriter(directory, ".v2").write(std::to_string(i));
  ASSERT_EQ(files().size(), 12);
  for (int i = 0; i < 12; ++i) {
    RecordReader reader(path(files()[i]));
    EXPECT_THAT(reader.next(), testing::Optional(testing::HasSubstr("brain.Event:2")));
    EXPECT_EQ(reader.next(), std::to_string(i));
  }
}

}  // namespace
}  // namespace tensormill
