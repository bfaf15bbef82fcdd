// The signatures of ops, as TensorFlow's messages. Any thread may call these.
#pragma once

#include <span>

#include "graph/op_def.h"

namespace tensorflow {
class OpDef;
class OpList;
}  // namespace tensorflow

namespace tensormill {

// These fill an empty message. The registry has no descriptions to give.
void to_proto(const OpDef& op, tensorflow::OpDef& proto);
void to_proto(std::span<const OpDef* const> ops, tensorflow::OpList& proto);

}  // namespace tensormill
