// A dataset is a recipe for a sequence of elements, and a cursor is one pass through it. A variant tensor carries a
// dataset from op to op. Any thread may open a dataset; one thread at a time may use a cursor. Neither may outlive its
// session.
#pragma once

#include <absl/functional/any_invocable.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "formats/record_source.h"
#include "graph/op_def.h"
#include "runtime/callable.h"

namespace tensormill::ops::data {

using Element = std::vector<Tensor>;  // Never borrowed.
using Next = std::optional<Element>;  // Nothing at the end.

inline constexpr int64_t kAutotune = -1;

class Cursor {
 public:
  Cursor() = default;  // At its end.

  // `advance` keeps the state of the pass. It is never called after it has given the end.
  explicit Cursor(absl::AnyInvocable<Next(StepWatch&)> advance) : advance_(std::move(advance)) {}

  // Reading may go on after an error. After an interruption it goes on as if there had been none.
  Next next(StepWatch& watch);

  bool has_ended() const { return !advance_; }

 private:
  absl::AnyInvocable<Next(StepWatch&)> advance_;
};

// Whether an error is the step's (a timeout, Ctrl-C or a closed session) and not the data's.
bool is_interruption(const Error& error);

// The element that a cursor is working on, which is kept for another try if the step is interrupted.
class Held {
 public:
  // Says whether there is one: that from before, or else the next of `input`.
  bool fetch(Cursor& input, StepWatch& watch) {
    if (!element_) element_ = input.next(watch);
    return element_.has_value();
  }

  // Lets go of it, after `work`.
  template <typename Work>
  auto use(Work work) {
    Element element = *std::exchange(element_, std::nullopt);  // NOLINT(bugprone-unchecked-optional-access)
    try {
      return work(element);
    } catch (const Error& error) {
      if (is_interruption(error)) element_ = std::move(element);
      throw;
    }
  }

  void hold(Element element) { element_ = std::move(element); }
  bool is_empty() const { return !element_; }

 private:
  Next element_;
};

struct Recipe final : Object {
  explicit Recipe(std::function<Cursor()> open) : open(std::move(open)) {}

  const std::function<Cursor()> open;
};
using Dataset = std::shared_ptr<const Recipe>;

Tensor make_dataset(std::function<Cursor()> open);
Dataset dataset_in(const Tensor& variant);

// A dataset of elements that are in memory.
Cursor replay(std::shared_ptr<const std::vector<Element>> elements);
Tensor dataset_of(std::vector<Element> elements);

Element owned(std::span<const Tensor> tensors);
Element joined(Element first, const Element& second);

// The kernel's inputs for one argument of its op.
std::span<const Tensor> inputs_named(const KernelContext& op, std::string_view name);

// A scalar integer or bool input. Throws if it is less than `least`.
int64_t scalar_input(const KernelContext& op, std::string_view name, int64_t least = INT64_MIN);

// The function in an attribute, with the inputs of one argument as its captures.
std::shared_ptr<const Callable> function_of(KernelContext& op, std::string_view attr,
                                            std::string_view captures = "other_arguments");

// Each thread remembers the latest record that it has read from a file, so that an error in parsing it can say where
// it was.
void remember_record(const Tensor& record, const RecordSource& source);

// A function's results, or the end of the sequence if it fails with kOutOfRange.
Next unless_out_of_range(const Callable& function, const Element& arguments, StepWatch& watch);

// What a function gave, which must be one scalar.
const Tensor& only_result(const Element& results, DType dtype);

// Begin the definition of an op that gives a dataset: any; one that states its elements' types and shapes; and one
// that makes it from another.
OpDef& dataset_op(OpRegistry& registry, const std::string& name);
OpDef& described_op(OpRegistry& registry, const std::string& name);
OpDef& transformation_op(OpRegistry& registry, const std::string& name);

// The same with a function, and the tensors that it captures.
OpDef& function_op(OpRegistry& registry, const std::string& name, const std::string& attr = "f");

}  // namespace tensormill::ops::data
