// Protocol buffers as bytes and as files, in binary and in text form, for any message class of proto/.
//
// `source` says where the bytes came from, such as a file's path, and errors name it. Bytes that are no such message
// are kDataLoss; the error gives a line and column for text. Any thread may call these functions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace google::protobuf {
class MessageLite;
}

namespace tensormill {

using Message = google::protobuf::MessageLite;

inline constexpr uint64_t kMaxMessageBytes = INT32_MAX;  // In either form. It is protobuf's own limit.
inline constexpr int kMaxMessageDepth = 100;

enum class MessageForm { kBinary, kText };

// For files whose name does not tell: `tf.train.write_graph` writes text to "graph.pb" unless it is told otherwise.
// Text is whatever starts with no control characters, of which the tags of a binary message are full.
MessageForm form_of(std::string_view bytes);

// Fields that proto/ lacks are kept unseen in binary form, and skipped in text form.
void parse_message(std::string_view bytes, MessageForm form, std::string_view source, Message& message);
void read_message(const std::string& path, Message& message);  // In either form.

// For text that people write, in which a field that proto/ lacks is a mistake.
void parse_config_text(std::string_view text, std::string_view source, Message& message);

// Equal messages give equal bytes. Text has no way to write the fields that proto/ lacks, and leaves them out.
std::string serialize_message(const Message& message, MessageForm form);
void write_message(const std::string& path, const Message& message, MessageForm form);  // Atomic and durable.

// A serialized message of the type with this full name, as JSON with the fields' own names and with their defaults.
std::string message_json(const std::string& type_name, std::string_view bytes);

// `const auto graph = read_message<tensorflow::GraphDef>(path)`
template <typename T>
T read_message(const std::string& path) {
  T message;
  read_message(path, message);
  return message;
}

template <typename T>
T parse_message(std::string_view bytes, MessageForm form, std::string_view source) {
  T message;
  parse_message(bytes, form, source, message);
  return message;
}

}  // namespace tensormill
