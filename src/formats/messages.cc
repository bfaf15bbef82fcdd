#include "formats/messages.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/file_system.h"

namespace tensormill {
namespace {

namespace pb = google::protobuf;

constexpr char kDescriptors[] =
#include "tensormill/descriptors.inc"
    ;

// The lite classes cannot describe themselves, so text goes through a twin that can. The twins' pool is private,
// because TensorFlow has types of the same names.
class Schema : public pb::TextFormat::Finder {
 public:
  static Schema& get() {
    static auto* const schema = new Schema;
    return *schema;
  }

  std::unique_ptr<pb::Message> new_twin(const std::string& type_name) {
    const pb::Descriptor* type = pool_.FindMessageTypeByName(type_name);
    if (type == nullptr) throw internal_error("{} is not defined in proto/", type_name);
    return std::unique_ptr<pb::Message>(factory_.GetPrototype(type)->New());
  }

  // An Any may hold a type that we lack, all of whose fields are then skipped.
  const pb::Descriptor* FindAnyType(const pb::Message& /*any*/, const std::string& /*prefix*/,
                                    const std::string& name) const override {
    const pb::Descriptor* type = pool_.FindMessageTypeByName(name);
    return type != nullptr ? type : fieldless_;
  }

 private:
  Schema() {
    pb::FileDescriptorSet files;
    files.ParseFromArray(kDescriptors, sizeof kDescriptors - 1);
    for (const pb::FileDescriptorProto& file : files.file()) pool_.BuildFile(file);
    pb::FileDescriptorProto extra;
    extra.set_name("fieldless.proto");
    extra.add_message_type()->set_name("Fieldless");
    fieldless_ = pool_.BuildFile(extra)->message_type(0);
  }

  pb::DescriptorPool pool_;
  pb::DynamicMessageFactory factory_;
  const pb::Descriptor* fieldless_;
};

struct FirstError : pb::io::ErrorCollector {
  void AddError(int line, pb::io::ColumnNumber column, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}, column {}: {:.200}", line + 1, column + 1, message);
  }

  std::string text;
};

void check_size(uint64_t size, std::string_view source) {
  if (size > kMaxMessageBytes) {
    throw resource_exhausted("{} has {} bytes, but a protocol buffer can have at most {}", source, size,
                             kMaxMessageBytes);
  }
}

std::string short_type_name(const Message& message) {
  const std::string name = message.GetTypeName();
  return name.substr(name.rfind('.') + 1);
}

// The cause of a failure is given to the caller, so protobuf need not print its own.
bool parse_binary(std::string_view bytes, Message& message) {
  static_assert(kMaxMessageDepth == 100, "This is the default of protobuf's parser");
  const pb::LogSilencer quiet;
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

std::string serialize_binary(const Message& message) {
  const size_t size = message.ByteSizeLong();
  check_size(size, "The " + short_type_name(message));
  std::string bytes(size, '\0');
  pb::io::ArrayOutputStream array(bytes.data(), static_cast<int>(size));
  pb::io::CodedOutputStream stream(&array);
  stream.SetSerializationDeterministic(true);
  message.SerializeWithCachedSizes(&stream);
  stream.Trim();
  return bytes;
}

enum class UnknownFields : uint8_t { kSkipped, kRefused };

void parse_text(std::string_view text, std::string_view source, UnknownFields unknown, Message& message) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.AllowUnknownField(unknown == UnknownFields::kSkipped);
  parser.AllowUnknownExtension(unknown == UnknownFields::kSkipped);
  parser.SetRecursionLimit(kMaxMessageDepth);
  parser.SetFinder(&Schema::get());
  parser.RecordErrorsTo(&error);
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  const std::unique_ptr<pb::Message> twin = Schema::get().new_twin(message.GetTypeName());
  const pb::LogSilencer quiet;
  if (!parser.Parse(&stream, twin.get()) || !error.text.empty()) {
    throw data_loss("{} is not a {} in text form: {}", source, short_type_name(message), error.text);
  }
  if (!parse_binary(serialize_binary(*twin), message)) {
    throw data_loss("{} is not a {} in text form: a string in it is not UTF-8", source, short_type_name(message));
  }
}

std::string serialize_text(const Message& message) {
  const std::unique_ptr<pb::Message> twin = Schema::get().new_twin(message.GetTypeName());
  if (!parse_binary(serialize_binary(message), *twin)) {
    throw invalid_argument("The {} nests more than {} deep, or a string in it is not UTF-8", short_type_name(message),
                           kMaxMessageDepth);
  }
  pb::TextFormat::Printer printer;
  printer.SetHideUnknownFields(true);
  std::string text;
  printer.PrintToString(*twin, &text);
  check_size(text.size(), "The text of the " + short_type_name(message));
  return text;
}

}  // namespace

MessageForm form_of(std::string_view bytes) {
  const auto is_control = [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); };
  return std::ranges::any_of(bytes.substr(0, 4096), is_control) ? MessageForm::kBinary : MessageForm::kText;
}

void parse_message(std::string_view bytes, MessageForm form, std::string_view source, Message& message) {
  check_size(bytes.size(), source);
  if (form == MessageForm::kText) {
    parse_text(bytes, source, UnknownFields::kSkipped, message);
  } else if (!parse_binary(bytes, message)) {
    throw data_loss("{} is not a {}: it is cut short, damaged, of another kind, or nested more than {} deep", source,
                    short_type_name(message), kMaxMessageDepth);
  }
}

void read_message(const std::string& path, Message& message) {
  const InputFile file(path);
  check_size(file.size(), path);
  const std::string bytes = file.read_all();
  parse_message(bytes, form_of(bytes), path, message);
}

void parse_config_text(std::string_view text, std::string_view source, Message& message) {
  check_size(text.size(), source);
  parse_text(text, source, UnknownFields::kRefused, message);
}

std::string serialize_message(const Message& message, MessageForm form) {
  return form == MessageForm::kText ? serialize_text(message) : serialize_binary(message);
}

std::string message_json(const std::string& type_name, std::string_view bytes) {
  const std::unique_ptr<pb::Message> twin = Schema::get().new_twin(type_name);
  parse_message(bytes, MessageForm::kBinary, "The message", *twin);
  pb::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string text;
  const auto status = pb::util::MessageToJsonString(*twin, &text, options);
  if (!status.ok()) throw invalid_argument("The {} has no JSON form: {}", type_name, status.ToString());
  return text;
}

void write_message(const std::string& path, const Message& message, MessageForm form) {
  replace_file(path, serialize_message(message, form));
}

}  // namespace tensormill
