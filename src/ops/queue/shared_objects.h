// The objects that a session keeps for nodes such as queues, readers and iterators, and the handles that carry them.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "graph/op_def.h"

namespace tensormill::ops {

// Begins the definition of an op that stands for such an object.
inline OpDef& shared_object_op(OpRegistry& registry, const std::string& name) {
  return registry.op(name).attr("container: string", "").attr("shared_name: string", "").stateful().no_gradient();
}

// What the user calls the node's object.
inline const std::string& object_name(const OpContext& op) {
  const auto& shared_name = op.attr<std::string>("shared_name");
  return shared_name.empty() ? op.node().name() : shared_name;
}

// Its name among the session's resources. Nodes share an object if they have one kind, container and shared name.
inline std::string object_key(const OpContext& op, std::string_view kind, bool shares_node_name = false) {
  const bool is_shared = shares_node_name || !op.attr<std::string>("shared_name").empty();
  return fmt::format("{}:{}:{}:{}", kind, is_shared ? "shared" : "node", op.attr<std::string>("container"),
                     object_name(op));
}

inline Tensor handle_tensor(Handle object, DType dtype = DType::kResource) {
  Tensor handle(dtype, {});
  *handle.data<Handle>() = std::move(object);
  return handle;
}

// `what` names T for the error: "a queue".
template <typename T>
std::shared_ptr<T> object_in(const Tensor& handle, std::string_view what) {
  const bool is_handle =
      handle.size() == 1 && (handle.dtype() == DType::kResource || handle.dtype() == DType::kVariant);
  std::shared_ptr<T> object = is_handle ? std::dynamic_pointer_cast<T>(*handle.data<Handle>()) : nullptr;
  if (!object) throw invalid_argument("The handle is not that of {}", what);
  return object;
}

}  // namespace tensormill::ops
