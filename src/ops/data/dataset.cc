#include "ops/data/dataset.h"

#include "graph/arguments.h"
#include "ops/queue/shared_objects.h"

namespace tensormill::ops::data {
namespace {

struct LatestRecord {
  Tensor record;  // Held, so that no other tensor can have its address.
  std::string path;
  int64_t position = 0;
};
thread_local LatestRecord latest;

Error with_origin(const Error& error, const Element& arguments) {
  const auto is_latest = [](const Tensor& argument) { return argument.data() == latest.record.data(); };
  if (is_interruption(error) || std::ranges::none_of(arguments, is_latest)) return error;
  return Error(error.code(), error.what())
      .blame(error.node(), fmt::format("  in the record at {}:{}", latest.path, latest.position));
}

}  // namespace

Next Cursor::next(StepWatch& watch) {
  if (has_ended()) return std::nullopt;
  watch.poll();
  Next element = advance_(watch);
  if (!element) advance_ = nullptr;  // Which frees its files, buffers and threads.
  return element;
}

bool is_interruption(const Error& error) {
  return error.code() == Code::kCancelled || error.code() == Code::kDeadlineExceeded;
}

Tensor make_dataset(std::function<Cursor()> open) {
  return handle_tensor(std::make_shared<Recipe>(std::move(open)), DType::kVariant);
}

Dataset dataset_in(const Tensor& variant) { return object_in<Recipe>(variant, "a dataset"); }

Cursor replay(std::shared_ptr<const std::vector<Element>> elements) {
  return Cursor([elements = std::move(elements), index = size_t{0}](StepWatch& /*watch*/) mutable {
    return index < elements->size() ? Next((*elements)[index++]) : std::nullopt;
  });
}

Tensor dataset_of(std::vector<Element> elements) {
  return make_dataset(
      [shared = std::make_shared<const std::vector<Element>>(std::move(elements))] { return replay(shared); });
}

Element owned(std::span<const Tensor> tensors) {
  Element element;
  for (const Tensor& tensor : tensors) element.push_back(tensor.owned());
  return element;
}

Element joined(Element first, const Element& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::span<const Tensor> inputs_named(const KernelContext& op, std::string_view name) {
  size_t first = 0;
  size_t count = 0;
  for (const auto& argument : flatten(op.node().op().inputs(), op.node().attrs())) {
    if (argument.def->name == name) ++count;
    if (count == 0) ++first;
  }
  return op.inputs().subspan(first, count);
}

int64_t scalar_input(const KernelContext& op, std::string_view name, int64_t least) {
  const Tensor& input = inputs_named(op, name).front();
  if (input.rank() != 0) throw invalid_argument("{} must be a scalar, but has shape {}", name, to_string(input.dims()));
  const int64_t value = input.integers().front();
  if (value < least) throw invalid_argument("{} must be at least {}, but is {}", name, least, value);
  return value;
}

std::shared_ptr<const Callable> function_of(KernelContext& op, std::string_view attr, std::string_view captures) {
  return std::make_shared<const Callable>(op, attr, inputs_named(op, captures));
}

void remember_record(const Tensor& record, const RecordSource& source) {
  latest.record = record;
  latest.path = source.path();
  latest.position = source.position().value_or(0);
}

Next unless_out_of_range(const Callable& function, const Element& arguments, StepWatch& watch) {
  try {
    return function(arguments, watch);
  } catch (const Error& error) {
    if (error.code() != Code::kOutOfRange) throw with_origin(error, arguments);
    return std::nullopt;
  }
}

const Tensor& only_result(const Element& results, DType dtype) {
  if (results.size() != 1 || results.front().dtype() != dtype || results.front().rank() != 0)
    throw invalid_argument("The function must return one scalar {}", to_string(dtype));
  return results.front();
}

OpDef& dataset_op(OpRegistry& registry, const std::string& name) {
  return registry.op(name)
      .output("handle: variant")
      .shape([](const Inference& /*op*/) { return Shape::scalar(); })
      .stateful()
      .no_gradient();
}

OpDef& described_op(OpRegistry& registry, const std::string& name) {
  return dataset_op(registry, name).attr("output_types: list(type)").attr("output_shapes: list(shape)");
}

OpDef& transformation_op(OpRegistry& registry, const std::string& name) {
  return described_op(registry, name).input("input_dataset: variant");
}

OpDef& function_op(OpRegistry& registry, const std::string& name, const std::string& attr) {
  return transformation_op(registry, name)
      .input("other_arguments: Targuments")
      .attr(attr + ": func")
      .attr("Targuments: list(type)");
}

}  // namespace tensormill::ops::data
