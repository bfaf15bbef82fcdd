// A ConfigProto as the options of a session. What only tunes TensorFlow's runtime is ignored.
#pragma once

#include <string>

#include "runtime/session.h"

namespace tensorflow {
class ConfigProto;
}

namespace tensormill {

SessionOptions session_options_of(const tensorflow::ConfigProto& config);

// From a file, binary or text.
SessionOptions read_session_options(const std::string& path);

}  // namespace tensormill
