#pragma once

#include <span>
#include <string>

#include "runtime/session.h"

namespace tensormill {

// A serialized RunMetadata. Any thread may call it.
std::string run_metadata_of(std::span<const TraceEvent> trace);

}  // namespace tensormill
