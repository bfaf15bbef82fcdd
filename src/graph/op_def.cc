#include "graph/op_def.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "graph/op_check.h"

namespace tensormill {
namespace {

// Debian's Abseil has a string_view of its own.
using Text = absl::string_view;

std::pair<std::string, std::string> split_spec(std::string_view spec) {
  return absl::StrSplit(Text(spec.data(), spec.size()), absl::MaxSplits(": ", 1));
}

ArgDef parse_arg(std::string_view spec) {
  const auto [name, whole_type] = split_spec(spec);
  ArgDef arg{.name = name};
  Text type = whole_type;
  if (absl::ConsumePrefix(&type, "Handle(") && absl::ConsumeSuffix(&type, ")")) {
    return {.name = name, .dtype = DType::kResource, .is_handle = true, .held_type_attr = std::string(type)};
  }
  arg.is_ref = absl::ConsumePrefix(&type, "Ref(") && absl::ConsumeSuffix(&type, ")");
  const std::vector<std::string> factors = absl::StrSplit(type, " * ");
  if (factors.size() == 2) arg.number_attr = factors.front();
  const std::string& element = factors.back();
  if (const std::optional<DType> dtype = dtype_named(element == "float" ? "float32" : element)) {
    arg.dtype = *dtype;
  } else {
    arg.type_attr = element;
  }
  return arg;
}

Attr::Kind kind_named(std::string_view name) {
  for (int kind = 0; kind < std::variant_size_v<Attr::Variant>; ++kind) {
    if (name_of(static_cast<Attr::Kind>(kind)) == name) return static_cast<Attr::Kind>(kind);
  }
  throw invalid_argument("There is no kind of attribute called '{}'", name);
}

// It guards what a library can add to while steps run: the registry's ops, and each op's kernels.
std::shared_mutex& additions_mutex() {
  static auto* const mutex = new std::shared_mutex;
  return *mutex;
}

}  // namespace

OpDef& OpDef::input(std::string_view spec, ArgDef::Use use) {
  inputs_.emplace_back(parse_arg(spec)).use = use;
  return *this;
}

OpDef& OpDef::output(std::string_view spec) {
  outputs_.push_back(parse_arg(spec));
  return *this;
}

OpDef& OpDef::attr(std::string_view spec, std::optional<Attr> default_value) {
  const auto [name, kind] = split_spec(spec);
  AttrDef attr{.name = name, .default_value = std::move(default_value)};
  if (kind.starts_with('{')) {
    attr.kind = Attr::Kind::kString;
    attr.allowed_strings = absl::StrSplit(kind, absl::ByAnyChar("{}, "), absl::SkipEmpty());
  } else {
    attr.kind = kind_named(kind);
  }
  attrs_.push_back(std::move(attr));
  return *this;
}

OpDef& OpDef::attr(std::string_view name, DTypeSet allowed, DType default_value) {
  AttrDef attr{.name = std::string(name), .kind = Attr::Kind::kType, .allowed_types = allowed};
  if (default_value != DType::kInvalid) attr.default_value = default_value;
  attrs_.push_back(std::move(attr));
  return *this;
}

OpDef& OpDef::shape(ShapeRule rule) {
  shape_rule_ = std::move(rule);
  return *this;
}

OpDef& OpDef::lower(LoweringRule rule) {
  lowering_ = std::move(rule);
  return *this;
}

OpDef& OpDef::kernel(Kernel kernel, const std::string& device_type) {
  kernels_[device_type] = std::move(kernel);
  return *this;
}

OpDef& OpDef::blocking_kernel(BlockingKernel kernel) {
  blocking_kernel_ = std::move(kernel);
  return stateful();
}

OpDef& OpDef::gradient(GradientRule rule) {
  gradient_rule_ = std::move(rule);
  return *this;
}

OpDef& OpDef::no_gradient() {
  stops_gradients_ = true;
  return *this;
}

OpDef& OpDef::role(Role role) {
  role_ = role;
  return *this;
}

OpDef& OpDef::stateful() {
  is_stateful_ = true;
  return *this;
}

OpDef& OpDef::moves_elements() {
  moves_elements_ = true;
  return *this;
}

const AttrDef* OpDef::find_attr(std::string_view name) const {
  const auto found = std::ranges::find(attrs_, name, &AttrDef::name);
  return found == attrs_.end() ? nullptr : &*found;
}

const OpDef::Kernel* OpDef::kernel_for(const std::string& device_type) const {
  const std::shared_lock lock(additions_mutex());
  const auto found = kernels_.find(device_type);
  return found == kernels_.end() ? nullptr : &found->second;
}

OpRegistry& OpRegistry::global() {
  static auto* const registry = new OpRegistry;  // Never destroyed: other threads may still be running steps at exit.
  return *registry;
}

OpDef& OpRegistry::op(const std::string& name) {
  const std::scoped_lock lock(additions_mutex());
  const auto [entry, is_new] = ops_.try_emplace(name, name);
  if (!is_new) throw Error(Code::kAlreadyExists, fmt::format("Op '{}' is defined twice", name));
  return entry->second;
}

void OpRegistry::kernel(const std::string& op, OpDef::Kernel kernel, const std::string& device_type) {
  added_kernels_.push_back({op, device_type, std::move(kernel)});
}

const OpDef* OpRegistry::find_or_null(std::string_view name) const {
  const std::shared_lock lock(additions_mutex());
  const auto found = ops_.find(name);
  return found == ops_.end() ? nullptr : &found->second;
}

const OpDef& OpRegistry::find(std::string_view name) const {
  const OpDef* op = find_or_null(name);
  if (op == nullptr) throw not_found("Op type not registered '{}'", name);
  return *op;
}

std::vector<const OpDef*> OpRegistry::all() const {
  const std::shared_lock lock(additions_mutex());
  std::vector<const OpDef*> result;
  for (const auto& [name, op] : ops_) result.push_back(&op);
  return result;
}

void OpRegistry::absorb(OpRegistry other) {
  static std::mutex one_at_a_time;  // So that what is checked stays true.
  const std::scoped_lock turn(one_at_a_time);
  for (const auto& [name, op] : other.ops_) {
    check_definition(op);
    if (find_or_null(name) != nullptr)
      throw Error(Code::kAlreadyExists, fmt::format("Op '{}' is already defined", name));
  }
  std::set<std::pair<std::string, std::string>> seen;
  for (const auto& [name, device_type, kernel] : other.added_kernels_) {
    const OpDef& op = other.ops_.contains(name) ? other.find(name) : find(name);
    check_added_kernel(op, kernel);
    if (op.kernel_for(device_type) != nullptr || !seen.emplace(name, device_type).second) {
      throw Error(Code::kAlreadyExists, fmt::format("Op '{}' already has a {} kernel", name, device_type));
    }
  }
  const std::scoped_lock lock(additions_mutex());
  ops_.merge(other.ops_);
  for (auto& [name, device_type, kernel] : other.added_kernels_) ops_.at(name).kernel(std::move(kernel), device_type);
}

}  // namespace tensormill
