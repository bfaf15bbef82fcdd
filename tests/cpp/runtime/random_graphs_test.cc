// Random graphs, with their gradients and a variable's update, give the same answers through the compiler as through
// the scalar evaluator.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

#include "graph/expression.h"
#include "graph/gradients.h"
#include "graph/scope.h"
#include "runtime/session.h"

namespace tensormill {
namespace {

class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed) {
    const Dims dims{1 + below(9), 1 + below(20)};
    const Output variable =
        create_node(*graph_, "VariableV2", {}, {{"dtype", kType}, {"shape", Shape(dims)}}).output(0);
    initializer_ = apply("Assign", {variable, constant(*graph_, random_tensor(dims))}).node;
    values_ = {feed(dims), variable};
    for (int64_t steps = 2 + below(8); steps > 0; --steps) values_.push_back(grow(values_[below(std::ssize(values_))]));

    const Output loss = total(values_.back()) + total(values_[values_.size() / 2]) + total(variable * values_[0]);
    const Output gradient = gradients({&loss, 1}, {&variable, 1}).front().values;
    step_.fetches = {loss, values_.back(), gradient, apply("AssignSub", {variable, gradient * 0.01})};
  }

  // The results of a second step, which sees the first one's update.
  std::vector<Tensor> run(SessionOptions options) const {
    Session session(graph_, options);
    session.run(*session.prepare({.targets = {initializer_}}), {});
    session.run(*session.prepare(step_), feeds_);
    return session.run(*session.prepare(step_), feeds_);
  }

 private:
  static constexpr DType kType = DType::kFloat32;

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  Output integers(const Dims& values) { return int_vector(*graph_, values); }
  Output total(Output x) { return apply("Sum", {x, integers({0, 1})}); }

  Tensor random_tensor(const Dims& dims) {
    Tensor tensor(kType, dims);
    for (float& element : tensor.elements<float>()) element = std::uniform_real_distribution<float>(-1, 1)(random_);
    return tensor;
  }

  Output feed(const Dims& dims) {
    feeds_.push_back(random_tensor(dims));
    return step_.feeds.emplace_back(
        create_node(*graph_, "Placeholder", {}, {{"dtype", kType}, {"shape", Shape(dims)}}).output(0));
  }

  Output partner_of(Output x) {
    const Output other = values_[below(std::ssize(values_))];
    return other.shape() == x.shape() ? other
                                      : feed({below(2) == 0 ? 1 : x.shape()[0], below(2) == 0 ? 1 : x.shape()[1]});
  }

  // Every value is a matrix.
  Output grow(Output x) {
    static constexpr std::array kUnary{"Tanh", "Sigmoid", "Sin", "Neg", "Softplus", "Softmax", "LogSoftmax", "Elu"};
    static constexpr std::array kBinary{"AddV2", "Sub", "Mul", "SquaredDifference"};
    static constexpr std::array kReductions{"Sum", "Mean"};
    const int64_t rows = x.shape()[0];
    const int64_t columns = x.shape()[1];
    switch (below(10)) {
      case 0:
      case 1: return apply(kUnary[below(std::ssize(kUnary))], {x});
      case 2: return apply(kReductions[below(2)], {x, integers({below(2)})}, {{"keep_dims", true}});
      case 3: return apply("MatMul", {x, feed({1 + below(12), columns})}, {{"transpose_b", true}});
      case 4: return apply("Transpose", {x, integers({1, 0})});
      case 5: return reshape(x, integers({columns, -1}));
      case 6: return apply("ConcatV2", {x, -x, int_scalar(*graph_, below(2))});
      case 7: return apply("Slice", {x, integers({below(rows), below(columns)}), integers({-1, -1})});
      default: return apply(kBinary[below(std::ssize(kBinary))], {x, partner_of(x)});
    }
  }

  std::mt19937 random_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  std::vector<Output> values_;
  Node* initializer_;
  Signature step_;
  std::vector<Tensor> feeds_;
};

TEST(RandomGraphs, CompiledStepsAgreeWithTheEvaluator) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    const RandomGraph graph(seed);
    const std::vector<Tensor> compiled = graph.run({});
    const std::vector<Tensor> expected = graph.run({.interpret = true});
    for (size_t fetch = 0; fetch < expected.size(); ++fetch) {
      ASSERT_EQ(compiled[fetch].dims(), expected[fetch].dims()) << "Seed " << seed;
      for (int64_t i = 0; i < expected[fetch].size(); ++i) {
        const double value = expected[fetch].number(i);
        ASSERT_NEAR(compiled[fetch].number(i), value, 1e-4 * (1 + std::abs(value)))
            << "Seed " << seed << ", fetch " << fetch;
      }
    }
  }
}

}  // namespace
}  // namespace tensormill
