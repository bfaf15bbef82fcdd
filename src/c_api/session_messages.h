// The messages that configure a session and a step.
#pragma once

#include <string_view>

#include "runtime/session.h"

namespace tensormill::c_api {

// From a serialized ConfigProto. What only tunes TensorFlow's runtime is ignored.
SessionOptions parse_config(std::string_view config_proto);

// From serialized RunOptions. If they ask for a trace, it goes to `trace`, which may be null.
RunOptions parse_run_options(std::string_view run_options, std::vector<TraceEvent>* trace);

}  // namespace tensormill::c_api
