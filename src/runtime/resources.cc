#include "runtime/resources.h"

#include <random>

namespace tensormill {
namespace {

// With this shared name, TensorFlow 2 asks for a variable that is shared with no other.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

Shape declared_shape(const Node& variable) {
  return variable.output_is_ref(0) ? Inference(variable, {}, {}).infer().front() : variable.attr<Shape>("shape");
}

}  // namespace

// An object may have threads, which use the resources until its destructor has joined them.
Resources::~Resources() {
  while (true) {
    std::map<std::string, Handle> doomed;
    const std::lock_guard lock(mutex_);
    if (objects_.empty()) return;
    doomed.swap(objects_);
  }
}

Variable& Resources::variable(const Node& node, Device& device) {
  const auto& shared_name = node.attr<std::string>("shared_name");
  const std::string& name = shared_name.empty() || shared_name == kAnonymous ? node.name() : shared_name;
  const auto dtype = node.attr<DType>("dtype");
  const std::lock_guard lock(mutex_);
  Variable& variable =
      variables_.try_emplace({node.attr<std::string>("container"), name}, name, dtype, declared_shape(node), device)
          .first->second;
  if (variable.dtype() != dtype) {
    throw invalid_argument("The shared variable {} holds {}, not {}", name, to_string(variable.dtype()),
                           to_string(dtype));
  }
  return variable;
}

RandomStream& Resources::random_stream(const Node& node) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = streams_.try_emplace(&node);
  RandomStream& stream = entry->second;
  if (!is_new) return stream;
  stream.seed = node.attr<int64_t>("seed");
  stream.seed2 = node.attr<int64_t>("seed2");
  if (stream.seed == 0 && stream.seed2 == 0) {
    std::random_device entropy;
    std::uniform_int_distribution<uint64_t> any;
    stream.seed = any(entropy);
    stream.seed2 = any(entropy);
  }
  return stream;
}

Handle Resources::object(const std::string& name, const std::function<Handle()>& create) {
  const std::lock_guard lock(mutex_);
  Handle& handle = objects_[name];
  if (!handle) handle = create();
  return handle;
}

bool Resources::forget(const Handle& object) {
  const std::lock_guard lock(mutex_);
  return std::erase_if(objects_, [&](const auto& entry) { return entry.second == object; }) > 0;
}

}  // namespace tensormill
