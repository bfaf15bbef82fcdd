#include "runtime/resources.h"

#include <random>
#include <string_view>

#include "devices/device.h"

namespace tensormill {
namespace {

// With this shared name, TensorFlow 2 asks for a variable that is shared with no other.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

Shape declared_shape(const Node& variable) {
  return variable.output_is_ref(0) ? Inference(variable, {}, {}).infer().front() : variable.attr<Shape>("shape");
}

// What follows "kind:shared:", or nothing. An iterator holds plans of its session, and so is never shared beyond it.
std::string_view shared_part(std::string_view name) {
  constexpr std::string_view kShared = ":shared:";
  const size_t colon = name.find(':');
  if (colon == std::string_view::npos || name.starts_with("iterator:") || !name.substr(colon).starts_with(kShared)) {
    return {};
  }
  return name.substr(colon + kShared.size());
}

}  // namespace

VariableSpec VariableSpec::of(const Node& node) {
  const auto& shared_name = node.attr<std::string>("shared_name");
  const std::string& name = shared_name.empty() || shared_name == kAnonymous ? node.name() : shared_name;
  return {node.attr<std::string>("container"), name, node.attr<DType>("dtype"), declared_shape(node)};
}

// An object may have threads, which use the resources until its destructor has joined them.
Resources::~Resources() {
  while (true) {
    std::map<std::string, Handle> doomed;
    const std::lock_guard lock(mutex_);
    if (objects_.empty()) return;
    doomed.swap(objects_);
  }
}

Variable& Resources::variable(const VariableSpec& spec, Device& device) {
  return server_ != nullptr ? server_->own_variable(spec, device, to_string(device.name()))
                            : own_variable(spec, device, "");
}

Variable& Resources::own_variable(const VariableSpec& spec, Device& device, const std::string& scope) {
  const std::lock_guard lock(mutex_);
  Variable& variable = variables_.try_emplace({spec.container, spec.name, scope}, spec, device).first->second;
  if (variable.dtype() != spec.dtype) {
    throw invalid_argument("The shared variable {} holds {}, not {}", spec.name, to_string(variable.dtype()),
                           to_string(spec.dtype));
  }
  return variable;
}

RandomStream& Resources::random_stream(const Node& node) {
  const auto key = std::tie(node.name(), node.attr<int64_t>("seed"), node.attr<int64_t>("seed2"));
  const std::lock_guard lock(mutex_);
  if (const auto found = streams_.find(key); found != streams_.end()) return found->second;
  RandomStream& stream = streams_[key];
  stream.seed = std::get<1>(key);
  stream.seed2 = std::get<2>(key);
  if (stream.seed == 0 && stream.seed2 == 0) {
    std::random_device entropy;
    std::uniform_int_distribution<uint64_t> any;
    stream.seed = any(entropy);
    stream.seed2 = any(entropy);
  }
  return stream;
}

Handle Resources::object(const std::string& name, const std::function<Handle()>& create) {
  if (server_ != nullptr && !shared_part(name).empty()) return server_->object(name, create);
  const std::lock_guard lock(mutex_);
  Handle& handle = objects_[name];
  if (!handle) handle = create();
  return handle;
}

bool Resources::forget(const Handle& object) {
  if (server_ != nullptr && server_->forget(object)) return true;
  const std::lock_guard lock(mutex_);
  return std::erase_if(objects_, [&](const auto& entry) { return entry.second == object; }) > 0;
}

void Resources::clear(const std::string& container) {
  const std::lock_guard lock(mutex_);
  for (auto entry = variables_.begin(); entry != variables_.end();) {
    const auto current = entry++;
    if (std::get<0>(current->first) == container) cleared_.emplace_back(variables_.extract(current)).mapped().clear();
  }
  std::erase_if(objects_, [&](const auto& entry) { return shared_part(entry.first).starts_with(container + ":"); });
}

}  // namespace tensormill
