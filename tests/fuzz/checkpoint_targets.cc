// Checkpoints. Checksums would stop nearly every changed file at the door, so two targets take a table's keys and
// values as pieces of the input, and make a sound table of them.
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "formats/checkpoint/reader.h"
#include "formats/checkpoint/writer.h"
#include "formats/messages.h"
#include "memory_store.h"
#include "target.h"
#include "tensormill/checkpoint.pb.h"

namespace tensormill::fuzz {
namespace {

using Pieces = std::vector<std::string>;

constexpr const char* kBetweenPieces = "<||>";

std::string prefix() { return join_path(kFolder, "model"); }
std::string joined(const Pieces& pieces) { return absl::StrJoin(pieces, kBetweenPieces); }
Pieces pieces_of(std::string_view input) { return absl::StrSplit(std::string(input), kBetweenPieces); }

std::string table_of(std::span<const std::string> keys_and_values) {
  SortedTable table;
  for (size_t i = 0; i + 1 < keys_and_values.size(); i += 2) table[keys_and_values[i]] = keys_and_values[i + 1];
  return encode_table(table);
}

void read_everything() {
  const CheckpointReader reader(prefix());
  for (const std::string& name : reader.names()) reader.read(name);
  reader.check_sizes();
}

void read_v2(std::string_view data, std::string_view index) {
  MemoryStore& store = MemoryStore::fresh();
  store.put(shard_path(prefix(), 0, 1), data);
  store.put(index_path(prefix()), index);
  read_everything();
}

void read_v1(std::string_view file) {
  MemoryStore::fresh().put(prefix(), file);
  read_everything();
}

// The data, and then the index's keys and values.
Pieces v2_seed() {
  MemoryStore::fresh();
  const std::vector<SavedTensor> tensors{
      {"flag", Tensor::scalar(true)},
      {"text", Tensor::scalar<std::string>("abc").reshaped({1})},
      {"w", Tensor::filled(DType::kFloat32, {2, 1}, 1), TensorSlice::parse("2 3 -:0,1")},
      {"w", Tensor::filled(DType::kFloat32, {2, 2}, 2), TensorSlice::parse("2 3 -:1,2")}};
  write_checkpoint(prefix(), tensors);
  Pieces pieces{InputFile(shard_path(prefix(), 0, 1)).read_all()};
  TableReader(InputFile(index_path(prefix()))).for_each([&](std::string_view key, std::string_view value) {
    pieces.insert(pieces.end(), {std::string(key), std::string(value)});
  });
  return pieces;
}

Pieces v1_seed() {
  const auto entry = [](std::string_view text) {
    return parse_message<tensorflow::SavedTensorSlices>(text, MessageForm::kText, "A seed").SerializeAsString();
  };
  return {"",
          entry(R"(meta {
            tensor { name: "s" shape {} type: DT_STRING slice {} }
            tensor { name: "w" shape { dim { size: 3 } } type: DT_FLOAT
                     slice { extent { length: 1 } } slice { extent { start: 1 length: 2 } } } })"),
          TensorSlice(Dims{}).key("s"),
          entry(R"(data { data { string_val: "abc" } })"),
          TensorSlice::parse("3 0,1")->key("w"),
          entry("data { data { float_val: 1 } }"),
          TensorSlice::parse("3 1,2")->key("w"),
          entry("data { data { float_val: [2, 3] } }")};
}

void define_targets() {
  targets()["checkpoint_v2_files"] = {[] {
                                        const Pieces pieces = v2_seed();
                                        return Pieces{joined({pieces[0], table_of(std::span(pieces).subspan(1))})};
                                      },
                                      [](std::string_view input) {
                                        const Pieces pieces = pieces_of(input);
                                        read_v2(pieces.front(), pieces.back());
                                      },
                                      true};
  targets()["checkpoint_v2_entries"] = {[] { return Pieces{joined(v2_seed())}; },
                                        [](std::string_view input) {
                                          const Pieces pieces = pieces_of(input);
                                          read_v2(pieces.front(), table_of(std::span(pieces).subspan(1)));
                                        },
                                        true};
  targets()["checkpoint_v1_file"] = {[] { return Pieces{table_of(v1_seed())}; }, read_v1, true};
  targets()["checkpoint_v1_entries"] = {[] { return Pieces{joined(v1_seed())}; },
                                        [](std::string_view input) { read_v1(table_of(pieces_of(input))); }, true};
}

const TargetFamily kFamily(define_targets);

}  // namespace
}  // namespace tensormill::fuzz
