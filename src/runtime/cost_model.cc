#include "runtime/cost_model.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "devices/device.h"

namespace tensormill {
namespace {

using Kind = Vertex::Kind;

struct Rates {
  double multiply_adds;
  double bytes;
};

constexpr Rates kCpu{5e10, 1e10};
constexpr Rates kGpu{5e12, 5e11};
constexpr size_t kLargestFreeConstant = 1024;

double size_or_zero(const Shape& shape) {
  double size = shape.is_known() ? 1 : 0;
  for (const int64_t extent : shape.dims()) size *= static_cast<double>(std::max<int64_t>(extent, 0));
  return size;
}

double bytes_of(DType dtype, const Shape& shape) { return size_or_zero(shape) * static_cast<double>(size_of(dtype)); }

bool mentions(const Node& node, std::string_view word) { return node.type().find(word) != std::string::npos; }

// Of a product whose shapes are known.
double multiply_adds(const Node& node, std::span<const Shape> inputs, const Shape& result) {
  if (mentions(node, "Conv")) {
    // Each place in the forward result takes the whole filter once.
    const Shape& filter = mentions(node, "BackpropFilter") ? result : inputs[1];
    const Shape& forward = mentions(node, "Backprop") ? inputs.back() : result;
    const bool is_depthwise = mentions(node, "Depthwise");
    const double channels = static_cast<double>(filter[-1]) * static_cast<double>(is_depthwise ? filter[-2] : 1);
    return size_or_zero(forward) * size_or_zero(filter) / std::max(channels, 1.0);
  }
  // Each of a product's three extents is in two of its matrices. A batch is in all three.
  const double batch = result.rank() > 2 && mentions(node, "Batch")
                           ? size_or_zero(Dims(result.dims().begin(), result.dims().end() - 2))
                           : 1;
  const double a = size_or_zero(inputs[0]);
  const double b = size_or_zero(inputs[1]);
  const bool are_batched = inputs[0].rank() > 2 && inputs[1].rank() > 2;
  return std::sqrt(a * b * size_or_zero(result) / (are_batched ? std::max(batch, 1.0) : 1));
}

class Estimator {
 public:
  Estimator(const StepGraph& graph, const MeasuredShapes& measured, StepCosts& costs)
      : graph_(graph), measured_(measured), costs_(costs), shapes_(graph.size()) {}

  void run() && {
    costs_.work.resize(graph_.size());
    for (int id = 0; id < graph_.size(); ++id) add(id);
    for (const StepGraph::Fetch& fetch : graph_.fetches) {
      costs_.values[value_of(fetch.source, fetch.output.dtype(), measured_.of(fetch.output))].is_fetched = true;
    }
  }

 private:
  void add(int id) {
    const Vertex& vertex = graph_[id];
    StepCosts::Work& work = costs_.work[id];
    const bool is_op = vertex.kind == Kind::kLowered || vertex.kind == Kind::kKernel;
    std::vector<Shape> inputs;
    double bytes = 0;
    for (size_t i = 0; i < vertex.inputs.size(); ++i) {
      const auto& [source, use, is_reference] = vertex.inputs[i];
      // Only an op's inputs are surely its node's.
      const Output input = is_op ? vertex.node->inputs()[i] : Output();
      const Shape& shape = inputs.emplace_back(shape_of(source, input));
      const Tensor constant = constant_of(source);
      if (constant && constant.bytes() <= kLargestFreeConstant) continue;
      const int value = value_of(source, input ? input.dtype() : DType::kFloat32, shape);
      std::vector<int>& readers = costs_.values[value].readers;
      if (!readers.empty() && readers.back() == id) continue;
      readers.push_back(id);
      work.reads.push_back(value);
      if (use == ArgDef::Use::kElements) bytes += costs_.values[value].bytes;
    }
    if (!is_op) return;

    const Results<Shape>& results = shapes_[id] = result_shapes(vertex, inputs);
    work.is_sized = std::ranges::all_of(inputs, &Shape::is_known) && std::ranges::all_of(results, &Shape::is_known);
    double written = 0;
    for (const Output& output : vertex.node->outputs()) written += bytes_of(output.dtype(), results[output.index]);
    if (mentions(*vertex.node, "Gather") || mentions(*vertex.node, "Slice")) bytes = std::min(bytes, written);
    const Rates& rates = vertex.device->memory() != nullptr ? kGpu : kCpu;
    work.seconds = (bytes + written) / rates.bytes;
    if (is_product(vertex) && work.is_sized)
      work.seconds += multiply_adds(*vertex.node, inputs, results.front()) / rates.multiply_adds;
  }

  Tensor constant_of(const Source& source) const {
    return source.variable == nullptr ? graph_[source.vertex].constant : Tensor();
  }

  Shape shape_of(const Source& source, const Output& input) const {
    if (source.variable != nullptr && source.variable->declared_shape().is_known())
      return source.variable->declared_shape();
    if (const Tensor constant = constant_of(source)) return constant.dims();
    if (source.variable == nullptr && source.index < std::ssize(shapes_[source.vertex])) {
      if (const Shape& made = shapes_[source.vertex][source.index]; made.is_known()) return made;
    }
    return input ? measured_.of(input) : Shape();
  }

  // What other tasks compute is not measured, but its shape often follows from what is.
  Results<Shape> result_shapes(const Vertex& vertex, std::span<const Shape> inputs) const {
    Results<Shape> shapes;
    for (const Output& output : vertex.node->outputs()) shapes.push_back(measured_.of(output));
    if (std::ranges::all_of(shapes, &Shape::is_known) || !std::ranges::all_of(inputs, &Shape::is_known)) return shapes;
    try {
      return Inference(*vertex.node, inputs, [&](int i) { return constant_of(vertex.inputs[i].source); }).infer();
    } catch (const Error&) {
      return shapes;  // They were measured in different steps, or else this step will report it.
    }
  }

  int value_of(Source source, DType dtype, const Shape& shape) {
    source.read_at = kNoVertex;
    const auto [entry, is_new] = numbers_.try_emplace(source, static_cast<int>(costs_.values.size()));
    if (is_new) {
      costs_.values.push_back({source.vertex, source.variable});
      if (source.variable == nullptr) costs_.work[source.vertex].results.push_back(entry->second);
    }
    double& bytes = costs_.values[entry->second].bytes;
    bytes = std::max(bytes, bytes_of(source.variable != nullptr ? source.variable->dtype() : dtype, shape));
    return entry->second;
  }

  const StepGraph& graph_;
  const MeasuredShapes& measured_;
  StepCosts& costs_;
  std::vector<Results<Shape>> shapes_;  // For each op.
  absl::flat_hash_map<Source, int> numbers_;
};

}  // namespace

bool is_product(const Vertex& vertex) {
  if (vertex.kind != Kind::kLowered || vertex.inputs.size() < 2) return false;
  const Node& node = *vertex.node;
  return mentions(node, "MatMul") || mentions(node, "Conv2D") || mentions(node, "Conv3D") || mentions(node, "Conv2d") ||
         mentions(node, "Einsum");
}

StepCosts::StepCosts(const StepGraph& graph, const MeasuredShapes& measured) {
  Estimator(graph, measured, *this).run();
}

}  // namespace tensormill
