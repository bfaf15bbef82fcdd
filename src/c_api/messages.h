// Protocol buffers that cross the border as bytes.
#pragma once

#include "c_api/border.h"
#include "formats/messages.h"

namespace tensormill::c_api {

// Bytes that are no such message are the caller's mistake, where in a file they would be lost data.
template <typename T>
T parse_argument(std::string_view bytes) try {
  return parse_message<T>(bytes, MessageForm::kBinary, "the given buffer");
} catch (const Error& error) {
  throw Error(Code::kInvalidArgument, error.what());
}

inline std::string serialized(const Message& message) { return serialize_message(message, MessageForm::kBinary); }

}  // namespace tensormill::c_api
