// What each part of an op's definition is given. A context lasts for one call. Inputs are numbered with lists
// flattened.
#pragma once

#include <absl/container/inlined_vector.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/tensor.h"
#include "compiler/value.h"
#include "graph/graph.h"

namespace tensormill {

class Cancellation;

// What a rule returns: one T, or a std::vector of them.
template <typename T>
struct Results : absl::InlinedVector<T, 2> {
  Results() = default;
  template <std::convertible_to<T> U>
  Results(U only) {
    this->emplace_back(std::move(only));
  }
  template <std::convertible_to<T> U>
  Results(const std::vector<U>& all) : absl::InlinedVector<T, 2>(all.begin(), all.end()) {}
};

class OpContext {
 public:
  explicit OpContext(const Node& node) : node_(node) {}

  const Node& node() const { return node_; }
  int input_count() const { return static_cast<int>(node_.inputs().size()); }

  // T is one of Attr::Variant: int64_t, float, bool, std::string, DType, Shape, Dims for list(int), and so on.
  template <typename T>
  const T& attr(std::string_view name) const {
    return node_.attr<T>(name);
  }

 private:
  const Node& node_;
};

// For a shape rule.
class Inference : public OpContext {
 public:
  // `value` gives an input's elements, or no tensor. Only partial values, as partial_value() gives, mark unknown
  // elements: in a step, kUnknownElement is a number like any other.
  enum class Values : uint8_t { kExact, kPartial };
  Inference(const Node& node, std::span<const Shape> shapes, std::function<Tensor(int)> value,
            Values values = Values::kExact)
      : OpContext(node), shapes_(shapes), value_(std::move(value)), is_partial_(values == Values::kPartial) {}

  const Shape& input(int index) const { return shapes_[index]; }
  std::span<const Shape> inputs() const { return shapes_; }

  // The elements of a known_input, if all are known yet.
  Tensor value(int index) const;
  std::optional<Dims> integers(int index) const;

  // A known_input that is a vector of extents, as far as it is known. Negative extents are an error.
  Shape shape_value(int index) const;

  // The same with each element optional, for ops that give negative numbers a meaning. Nothing if its length is
  // unknown.
  std::optional<std::vector<std::optional<int64_t>>> partial_integers(int index) const;

  // Runs the op's rule, and gives a shape for each output.
  Results<Shape> infer() const;

 private:
  std::span<const Shape> shapes_;
  std::function<Tensor(int)> value_;
  bool is_partial_;
};

// A place in a node's Philox stream. The node's "seed" and "seed2" name the stream; if both are zero, each session
// picks others at random.
template <typename T>
struct RandomState {
  T seed;
  T seed2;
  T position;  // In blocks of 128 bits.
};

// For a lowering.
class Lowering : public OpContext {
 public:
  // Gives uint64 scalars.
  using RandomSource = std::function<RandomState<ir::Value>(int64_t blocks)>;

  Lowering(const Node& node, ir::Builder& builder, std::span<const ir::Value> inputs,
           std::span<const Shape> output_shapes, RandomSource random = {})
      : OpContext(node),
        builder_(builder),
        inputs_(inputs),
        output_shapes_(output_shapes),
        random_(std::move(random)) {}

  ir::Builder& builder() const { return builder_; }

  // For Role::kAssign and kProbe, the input is empty if its variable is uninitialised.
  const ir::Value& input(int index) const { return inputs_[index]; }
  std::span<const ir::Value> inputs() const { return inputs_; }

  // The elements of a known_input.
  Tensor value(int index) const;
  Dims integers(int index) const { return value(index).integers(); }

  // What the shape rule gave.
  const Dims& output_dims(int index = 0) const { return output_shapes_[index].dims(); }

  // Takes the next blocks of the node's stream in each run.
  RandomState<ir::Value> reserve_random(int64_t blocks) const { return random_(blocks); }

 private:
  ir::Builder& builder_;
  std::span<const ir::Value> inputs_;
  std::span<const Shape> output_shapes_;
  RandomSource random_;
};

// For a kernel. An input may be borrowed: keep input(i).owned() if it must outlast the step. An input may be returned
// as it is.
class KernelContext : public OpContext {
 public:
  using OpContext::OpContext;
  virtual ~KernelContext() = default;

  virtual std::span<const Tensor> inputs() const = 0;
  const Tensor& input(int index) const { return inputs()[index]; }

  // What the shape rule gave.
  virtual const Shape& output_shape(int index) const = 0;

  // The session's object of this name, which `create` makes on first use.
  virtual Handle resource(const std::string& name, const std::function<Handle()>& create) = 0;

  virtual RandomState<uint64_t> reserve_random(int64_t blocks) = 0;

  // Cancelled when the step fails, times out or is interrupted, or its session closes.
  virtual Cancellation& cancellation() = 0;
};

// Ends a blocking kernel, with its outputs or with an error.
using Completion = std::function<void(Results<Tensor> outputs, std::optional<Error> error)>;

// A gradient is dense, or it is TensorFlow's IndexedSlices: rows `values`, to be added at `indices` of `dense_shape`.
struct Gradient {
  Gradient(Output values = {}, Output indices = {}, Output dense_shape = {})
      : values(values), indices(indices), dense_shape(dense_shape) {}

  explicit operator bool() const { return static_cast<bool>(values); }
  bool is_sparse() const { return static_cast<bool>(indices); }

  Output values;
  Output indices;
  Output dense_shape;
};

// For a gradient rule.
class Backprop : public OpContext {
 public:
  using OpContext::OpContext;
  virtual ~Backprop() = default;

  Graph& graph() const { return node().graph(); }
  virtual Output input(int index) const = 0;
  virtual Output output(int index = 0) const = 0;

  // The gradient of an output, made dense; zeros if nothing depends on that output.
  virtual Output grad(int index = 0) = 0;

  // The same as it arrived: maybe sparse, and maybe empty.
  virtual const Gradient& raw_grad(int index = 0) const = 0;

  // Whether anything wants the gradient of an input.
  virtual bool needs(int index) const = 0;
};

}  // namespace tensormill
