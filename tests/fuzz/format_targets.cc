// The parsers of src/formats, but for checkpoints.
#include <elf.h>
#include <zlib.h>

#include <array>
#include <cmath>
#include <optional>

#include "formats/example.h"
#include "formats/json/codec.h"
#include "formats/little_endian.h"
#include "formats/media/images.h"
#include "formats/media/wav.h"
#include "formats/messages.h"
#include "formats/record_source.h"
#include "formats/records.h"
#include "formats/shared_object.h"
#include "formats/tensor_proto.h"
#include "target.h"
#include "tensormill/graph.pb.h"

namespace tensormill::fuzz {
namespace {

std::string compressed(std::string bytes, Compression compression) {
  if (compression == Compression::kNone) return bytes;
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, compression == Compression::kGzip ? 31 : 15, 8, Z_DEFAULT_STRATEGY);
  std::string result(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(result.data());
  stream.avail_out = result.size();
  deflate(&stream, Z_FINISH);
  result.resize(stream.total_out);
  deflateEnd(&stream);
  return result;
}

// Reads on after an error, as `ignore_errors` does, and throws the last.
void add_records_target(const std::string& name, const RecordFormat& format, const std::string& seed) {
  const auto read_all = [format](std::string_view input) {
    const std::unique_ptr<RecordSource> source = format(file_with(input));
    std::optional<Error> last;
    for (bool has_more = true; has_more;) {
      try {
        has_more = source->next().has_value();
      } catch (const Error& error) {
        last = error;
      }
    }
    if (last) throw Error(*last);
  };
  targets()[name] = {[seed] { return Seeds{seed}; }, read_all, true};
}

void define_record_targets() {
  const std::string records = framed_record("") + framed_record("one") + framed_record(std::string(40, 'x'));
  add_records_target("records", tf_records(Compression::kNone), records);
  add_records_target("records_gzip", tf_records(Compression::kGzip), compressed(records, Compression::kGzip));
  add_records_target("records_zlib", tf_records(Compression::kZlib), compressed(records, Compression::kZlib));
  add_records_target("text_lines", text_lines(Compression::kNone, 1), "\xef\xbb\xbfname\r\none\n\ntwo\n\n");
  add_records_target("csv_records", csv_records(Compression::kNone, true, ','), "a,b\r\n\"one\n\"\"\n\",2\n3\",4\n");
  add_records_target("fixed_length_records", fixed_length_records(Compression::kNone, {2, 3, 1, 2}), "hdaabbccdf");
}

// A length-delimited field, of under 128 bytes.
std::string field(int number, const std::string& contents) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(contents.size())} + contents;
}

Seeds example_seeds() {
  const std::string text = field(1, field(1, "abc"));
  const std::string floats = field(2, field(1, std::string(bytes_of(1.5F))));
  const std::string integers = field(3, field(1, "\x01\xac\x02") + "\x08\x07");
  const auto entry = [](const std::string& name, const std::string& value) {
    return field(1, field(1, name) + field(2, value));
  };
  return {field(1, entry("t", text) + entry("f", floats) + entry("i", integers)) +
          field(2, entry("steps", field(1, floats) + field(1, floats)))};
}

void parse_example(std::string_view input) {
  const auto copy = [](Feature feature) {
    if (feature.dtype() != DType::kInvalid) feature.copy_to(Tensor(feature.dtype(), {feature.size()}), 0);
  };
  for_each_feature(input, [&](std::string_view /*name*/, std::string_view feature) { copy(Feature(feature)); });
  for_each_feature_list(input, [&](std::string_view /*name*/, std::string_view list) { for_each_step(list, copy); });
}

Seeds tensor_seeds() {
  return {serialize_tensor(Tensor::of_integers(DType::kInt16, {1, 2, 3})),
          serialize_tensor(Tensor::filled(DType::kComplex64, {2, 3}, 1)),
          serialize_tensor(Tensor::filled(DType::kFloat16, {4}, 1)),
          serialize_tensor(Tensor::scalar<std::string>("abc").reshaped({1}))};
}

Seeds message_seeds() {
  const std::string text = R"(# A comment.
    node { name: "a" op: 'Const' attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: [1, -inf] } } }
           not_yet_invented < list: [{ x: 1 }, { y: "\303\251" }] [an.extension]: 2 > })";
  return {text, parse_message<tensorflow::GraphDef>(text, MessageForm::kText, "A seed").SerializeAsString()};
}

void parse_json(std::string_view input) {
  JsonRequest request(input);
  request.tensors({{"b", DType::kBool}, {"f", DType::kFloat32}, {"i", DType::kInt64}, {"s", DType::kString}});
}

// The input's length picks the type, so that a damaged seed keeps its own.
void parse_lone_json(std::string_view input) {
  constexpr std::array kTypes{DType::kFloat16, DType::kFloat64, DType::kInt8, DType::kUInt64, DType::kString};
  const Tensor tensor = parse_json_tensor(input, "x", kTypes[input.size() % kTypes.size()]);
  json_reply({{"x", tensor}}, JsonForm::kColumns);
}

Seeds lone_json_seeds() {
  return {"[NaN, 6e4]", "[[-1.5e-3]]", "[[-128],[7]]", "[12345678901]", R"([{"b64":"/w=="},"\n"]   )"};
}

Seeds json_example_seeds() {
  return {R"({"context": {"a": [1, true]}, "examples": [{"b": 2.5, "c": ["x", {"b64": "/w=="}]}, {"d": []}]})"};
}

Seeds json_seeds() {
  Tensor text = Tensor::scalar<std::string>("\xff\"").reshaped({1});
  const std::map<std::string, Tensor> tensors{{"b", Tensor::filled(DType::kBool, {1}, 1)},
                                              {"f", Tensor::filled(DType::kFloat32, {1, 2}, -INFINITY)},
                                              {"i", Tensor::filled(DType::kInt64, {1, 2, 1}, -7)},
                                              {"s", std::move(text)}};
  const auto as_request = [&](JsonForm form, const std::string& key) {
    const std::string reply = json_reply(tensors, form);
    return R"({"signature_name": "é", ")" + key + '"' + reply.substr(reply.find(':'));
  };
  return {as_request(JsonForm::kRows, "instances"), as_request(JsonForm::kColumns, "inputs")};
}

// Tensormill writes neither GIF nor BMP, so those are spelled out: one pixel each.
Seeds image_seeds() {
  using std::string_literals::operator""s;
  const Tensor image = Tensor::filled(DType::kUInt8, {3, 2, 3}, 200);
  return {encode_png(image),
          encode_png(Tensor::filled(DType::kUInt16, {1, 2, 2}, 300)),
          encode_jpeg(image, {.optimize_size = true}),
          encode_jpeg(image, {.progressive = true}),
          "GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"s,
          "BM:\0\0\0\0\0\0\0\x36\0\0\0(\0\0\0\1\0\0\0\1\0\0\0\1\0\x18\0"s + std::string(24, '\0') + "rgb "};
}

void parse_image(std::string_view input) {
  const int channels = std::array{0, 1, 3}[input.size() % 3];
  switch (format_of_image(input)) {
    case ImageFormat::kJpeg: decode_jpeg(input, {.channels = channels}); break;
    case ImageFormat::kPng: decode_png(input, channels, input.size() % 2 == 0 ? DType::kUInt8 : DType::kUInt16); break;
    case ImageFormat::kGif: decode_gif(input); break;
    case ImageFormat::kBmp: decode_bmp(input, 0); break;
  }
}

// A header, one segment that loads the whole file, and a dynamic one that says where its names are.
Seeds library_seeds() {
  struct Library {
    Elf64_Ehdr header;
    std::array<Elf64_Phdr, 2> segments;
    std::array<Elf64_Dyn, 2> entries;
    std::array<char, 8> names;
  };
  const Library library{
      {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
       .e_phoff = offsetof(Library, segments),
       .e_phnum = 2},
      {{{.p_type = PT_LOAD, .p_filesz = sizeof library},
        {.p_type = PT_DYNAMIC, .p_offset = offsetof(Library, entries), .p_filesz = sizeof library.entries}}},
      {{{DT_STRTAB, {offsetof(Library, names)}}, {DT_STRSZ, {sizeof library.names}}}},
      {"name"}};
  return {std::string(reinterpret_cast<const char*>(&library), sizeof library)};
}

void define_targets() {
  define_record_targets();
  targets()["tensor_proto"] = {tensor_seeds, parse_tensor};
  targets()["example"] = {example_seeds, parse_example};
  targets()["json"] = {json_seeds, parse_json};
  targets()["json_tensor"] = {lone_json_seeds, parse_lone_json};
  targets()["json_examples"] = {json_example_seeds, parse_json_examples};
  targets()["image"] = {image_seeds, parse_image};
  targets()["shared_object"] = {library_seeds, [](std::string_view input) { linked_names(file_with(input)); }, true};
  targets()["wav"] = {[] { return Seeds{encode_wav({Tensor::filled(DType::kFloat32, {3, 2}, 0.5), 8000})}; },
                      decode_wav};
  targets()["message"] = {message_seeds,
                          [](std::string_view input) { read_message<tensorflow::GraphDef>(file_with(input)); }, true};
}

const TargetFamily kFamily(define_targets);

}  // namespace
}  // namespace tensormill::fuzz
