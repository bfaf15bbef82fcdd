// The one definition of an op: its signature, shape rule, lowering or kernel, and gradient.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/version.h"
#include "graph/op_contexts.h"

namespace tensormill {

// An input or output, written as TensorFlow writes them: "x: T", "axis: int32", "values: N * T", "ref: Ref(T)", or
// "components: Tcomponents" where that attribute is a list of types. "var: Handle(T)" is a `resource`
// that names a variable of T. The op's rules see that variable, exactly as they see a Ref(T).
struct ArgDef {
  // What a lowering needs of an input.
  enum class Use : uint8_t {
    kElements,  // Its elements, when the step runs.
    kKnown,     // Its elements, when binding: they decide the shape of a result.
    kMeasured,  // Its extents alone.
  };

  std::string name;
  DType dtype = DType::kInvalid;  // Unless an attribute gives it.
  std::string type_attr;          // A type, or a list of types.
  std::string number_attr;
  bool is_ref = false;
  bool is_handle = false;
  std::string held_type_attr;  // The dtype of a handle's variable. Empty if any will do.
  Use use = Use::kElements;

  bool is_variable() const { return is_ref || is_handle; }
};

struct AttrDef {
  std::string name;
  Attr::Kind kind = Attr::Kind::kInt;
  std::optional<Attr> default_value;
  DTypeSet allowed_types = kAllTypes;
  std::vector<std::string> allowed_strings;  // Any, if empty.
};

// What an op is to the planner.
enum class Role : uint8_t {
  kCompute,      // It has a lowering or a kernel.
  kPlaceholder,  // It must be fed.
  kNoOp,
  kAlias,     // Each output is the input at the same place.
  kVariable,  // Its output is a variable, or the handle of one.
  kRead,      // Its output is the value that its variable has where the node stands.
  kAssign,    // Its lowering gives its variable a new value, and does not need the old one.
  kUpdate,    // Its lowering gives each variable a new value, and then any plain outputs. A Ref output is input 0.
  kProbe,     // Its lowering asks whether its variable is initialised.
  kDestroy,   // It leaves a variable uninitialised. On any other resource its kernel runs.
  kSwitch,
  kMerge,
  kLoop,  // While.
};

class OpDef {
 public:
  using ShapeRule = std::function<Results<Shape>(const Inference&)>;
  using LoweringRule = std::function<Results<ir::Value>(Lowering&)>;
  using Kernel = std::function<Results<Tensor>(KernelContext&)>;
  using BlockingKernel = std::function<void(KernelContext&, Completion)>;
  using GradientRule = std::function<Results<Gradient>(Backprop&)>;

  explicit OpDef(std::string name) : name_(std::move(name)) {}

  // Defining.

  OpDef& input(std::string_view spec, ArgDef::Use use = ArgDef::Use::kElements);
  OpDef& known_input(std::string_view spec) { return input(spec, ArgDef::Use::kKnown); }
  OpDef& measured_input(std::string_view spec) { return input(spec, ArgDef::Use::kMeasured); }
  OpDef& output(std::string_view spec);

  // attr("strides: list(int)"), attr("keep_dims: bool", false), attr("padding: {SAME, VALID}")
  OpDef& attr(std::string_view spec, std::optional<Attr> default_value = {});
  // attr("T", kFloatTypes), attr("Tidx", kIndexTypes, DType::kInt32)
  OpDef& attr(std::string_view name, DTypeSet allowed, DType default_value = DType::kInvalid);

  // It runs when the node is made, on what is known then, and again on exact shapes and known inputs before the
  // lowering or kernel. So it is the one place that rejects bad shapes, and the others may trust their inputs.
  OpDef& shape(ShapeRule rule);

  OpDef& lower(LoweringRule rule);

  // On a device of that type, a kernel overrides the lowering.
  OpDef& kernel(Kernel kernel, const std::string& device_type = "CPU");

  // A kernel that may have to wait. It returns at once, and has any thread call the Completion, exactly once. It must
  // do so promptly on cancellation. The context lasts until then.
  OpDef& blocking_kernel(BlockingKernel kernel);

  // It gives a gradient for each input in order. Empty ones, and any left off the end, mean that there is none.
  OpDef& gradient(GradientRule rule);
  OpDef& no_gradient();  // Gradients stop here. With neither call, differentiating the op is an error.

  OpDef& role(Role role);
  OpDef& stateful();  // Equal inputs need not give equal results.

  // It only rearranges the elements of its inputs, so partly known shape vectors can be followed through it.
  OpDef& moves_elements();

  // Using.

  const std::string& name() const { return name_; }
  const std::vector<ArgDef>& inputs() const { return inputs_; }
  const std::vector<ArgDef>& outputs() const { return outputs_; }
  const std::vector<AttrDef>& attrs() const { return attrs_; }
  const AttrDef* find_attr(std::string_view name) const;
  Role role() const { return role_; }
  bool is_stateful() const { return is_stateful_; }
  bool only_moves_elements() const { return moves_elements_; }
  const ShapeRule& shape_rule() const { return shape_rule_; }
  const LoweringRule& lowering() const { return lowering_; }
  const Kernel* kernel_for(const std::string& device_type) const;
  const BlockingKernel& blocking_kernel() const { return blocking_kernel_; }
  const GradientRule& gradient_rule() const { return gradient_rule_; }
  bool stops_gradients() const { return stops_gradients_; }

 private:
  std::string name_;
  std::vector<ArgDef> inputs_;
  std::vector<ArgDef> outputs_;
  std::vector<AttrDef> attrs_;
  Role role_ = Role::kCompute;
  bool is_stateful_ = false;
  bool moves_elements_ = false;
  bool stops_gradients_ = false;
  ShapeRule shape_rule_;
  LoweringRule lowering_;
  std::map<std::string, Kernel> kernels_;
  BlockingKernel blocking_kernel_;
  GradientRule gradient_rule_;
};

// Ops by name. A family defines its ops in a registry of its own, which the global one then takes in whole. So any
// thread may look ops up at any time, and those that it finds last as long as the process.
class OpRegistry {
 public:
  static OpRegistry& global();

  OpDef& op(const std::string& name);

  // A kernel for an op that is defined elsewhere, and has none for that type of device.
  void kernel(const std::string& op, OpDef::Kernel kernel, const std::string& device_type = "CPU");

  const OpDef& find(std::string_view name) const;  // Throws kNotFound.
  const OpDef* find_or_null(std::string_view name) const;
  std::vector<const OpDef*> all() const;

  // Takes the other's ops and kernels. If one is malformed or is here already, it throws and takes none.
  void absorb(OpRegistry other);

 private:
  struct AddedKernel {
    std::string op;
    std::string device_type;
    OpDef::Kernel kernel;
  };

  std::map<std::string, OpDef, std::less<>> ops_;
  std::vector<AddedKernel> added_kernels_;
};

// A family's file, ours or a user's, ends with `const OpFamily kFamily(define_ops);`. See graph/op_library.h.
struct OpFamily {
  // Every version keeps this signature, so that a library built for another can be told so.
  explicit OpFamily(void (*define)(OpRegistry&), const char* built_for = kVersion) noexcept;
};

}  // namespace tensormill
