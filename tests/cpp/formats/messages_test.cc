#include "formats/messages.h"

#include "formats/tensor_proto.h"
#include "temporary_directory.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::GraphDef;
using Messages = InTemporaryDirectory;

GraphDef parse_text(const std::string& text) { return parse_message<GraphDef>(text, MessageForm::kText, "a.pbtxt"); }

std::string repeated(std::string_view text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST_F(Messages, EitherFormIsReadWhateverTheFileIsCalled) {
  const GraphDef graph = parse_text(R"(node { name: "é" op: "A" attr { key: "s" value { s: "\000\377" } } })");
  for (const MessageForm form : {MessageForm::kBinary, MessageForm::kText}) {
    write_message(path("graph.pb"), graph, form);
    EXPECT_EQ(form_of(contents("graph.pb")), form);
    EXPECT_EQ(read_message<GraphDef>(path("graph.pb")).SerializeAsString(), graph.SerializeAsString());
  }
}

TEST_F(Messages, TextMayHaveAByteOrderMarkAndFieldsThatWeLack) {
  const GraphDef graph =
      parse_text("\xef\xbb\xbfnode {\r\n future { a: [1, 2] b { c: D } } name: 'x' }\r\nlater: -1.5");
  EXPECT_EQ(serialize_message(graph, MessageForm::kText), "node {\n  name: \"x\"\n}\n");
}

TEST_F(Messages, ErrorsNameTheFileAndThePlace) {
  EXPECT_THAT([] { parse_text("node {\n  name: 3 }"); },
              Fails(Code::kDataLoss, "a.pbtxt is not a GraphDef in text form: line 2, column 9"));
  overwrite("cut.pb", "\x0a\x09\x12");
  EXPECT_THAT([&] { read_message<GraphDef>(path("cut.pb")); }, Fails(Code::kDataLoss, path("cut.pb")));
  std::filesystem::resize_file(path("cut.pb"), kMaxMessageBytes + 1);
  EXPECT_THAT([&] { read_message<GraphDef>(path("cut.pb")); }, Fails(Code::kResourceExhausted, path("cut.pb")));
}

TEST_F(Messages, DeepNestingIsRefused) {
  for (const char* level : {"attr { value { func { ", "unknown { ", "unknown: [{ ", "["}) {
    EXPECT_THAT(
        [&] { parse_text("node { x: 1 " + std::string(*level == '[' ? "y: " : "") + repeated(level, 200'000)); },
        Fails(Code::kDataLoss, "a.pbtxt"))
        << level;
  }
  EXPECT_THAT([] { parse_message<GraphDef>(repeated("\x7b", 200'000), MessageForm::kBinary, "a.pb"); },
              Fails(Code::kDataLoss, "a.pb"));
}

TEST_F(Messages, ASmallTensorProtoCannotStandForAnAbsurdTensor) {
  for (const std::string& text :
       {std::string("dtype: DT_FLOAT tensor_shape { dim { size: 5000000000 } }"),
        "dtype: DT_STRING tensor_shape { dim { size: 100000 } } string_val: '" + std::string(200'000, 'x') + "'"}) {
    EXPECT_THAT([&] { from_proto(parse_message<tensorflow::TensorProto>(text, MessageForm::kText, "")); },
                Fails(Code::kResourceExhausted, "the limit is"));
  }
}

}  // namespace
}  // namespace tensormill
