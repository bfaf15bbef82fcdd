// The C++ client, through its public header. It is one file because that header takes a while to compile.
#include <tensormill/tensormill.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/counters.h"
#include "temporary_directory.h"

namespace {

namespace tf = tensormill::client;
namespace ops = tf::ops;
using tensormill::Fails;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using tf::Code, tf::DType, tf::Output;

class Client : public tensormill::InTemporaryDirectory {
 protected:
  std::vector<float> floats(Output x) const { return tf::to_vector<float>(session.run(x)); }
  std::vector<int> ints(Output x) const { return tf::to_vector<int>(session.run(x)); }

  tf::Graph graph;
  tf::Session session{graph};
};

TEST_F(Client, LiteralsTakeTheDTypeOfTheirPlace) {
  const Output x = graph.constant({{1, 2.5}, {3, 4}});
  EXPECT_EQ(x.dtype(), DType::kFloat32);
  EXPECT_THAT(floats(ops::MatMul({{1, 0}, {1, 1}}, x, {.transpose_b = true})), ElementsAre(1, 3, 3.5, 7));
  EXPECT_THAT(floats(ops::ConcatV2({x, {{5, 6}}}, 0)), ElementsAre(1, 2.5, 3, 4, 5, 6));
  EXPECT_THAT(floats(ops::Sum(x, {})), ElementsAre(1, 2.5, 3, 4));
  EXPECT_EQ(ops::Reshape(x, {-1}).shape(), tf::Shape({4}));
  EXPECT_EQ(ops::Reshape(x, {size_t{4}, 1}).shape(), tf::Shape({4, 1}));
  EXPECT_EQ(ops::Fill(ops::Shape(x), "a").dtype(), DType::kString);
  EXPECT_EQ(tf::to_scalar<double>(session.run(ops::Mul(graph.constant(1, DType::kFloat64), 0.1))), 0.1);
  EXPECT_EQ(tf::to_scalar<int64_t>(session.run(ops::Add(graph.constant(int64_t{0}), INT64_MAX))), INT64_MAX);
  EXPECT_EQ(tf::to_scalar<std::string>(session.run(ops::StringJoin({graph.constant("a"), "b"}, {.separator = "-"}))),
            "a-b");
  EXPECT_EQ(tf::tensor({1, 2}, DType::kFloat16).number(1), 2);
  EXPECT_EQ(tf::tensor(std::vector<bool>{true, false}), tf::tensor({true, false}));
  EXPECT_EQ(tf::tensor({std::vector<double>{1, 2}}).dims(), tf::Dims({1, 2}));
}

TEST_F(Client, BracesStackValuesOfTheGraph) {
  const Output rows = graph.placeholder("rows", DType::kInt32, tf::Shape::scalar());
  const Output y = ops::Reshape(graph.constant({1, 2, 3, 4, 5, 6}), {rows, -1});
  EXPECT_EQ(session.run(y, {{rows, 3}}).dims(), tf::Dims({3, 2}));
}

TEST_F(Client, ALiteralThatWouldChangeIsRefused) {
  const Output i = graph.constant(1);
  EXPECT_THAT([&] { ops::Add(i, 0.5); }, Fails(Code::kInvalidArgument, "Expected int32, but got 0.5\n  in input 'y'"));
  EXPECT_THAT([&] { i * 0.5; }, Fails(Code::kInvalidArgument, "0.5 cannot take the dtype"));
  EXPECT_THAT([&] { i + 3e9; }, Fails(Code::kInvalidArgument, "does not fit"));
  EXPECT_THAT([] { tf::tensor(300, DType::kUInt8); }, Fails(Code::kInvalidArgument, "does not fit"));
  EXPECT_THAT([] { tf::tensor(-1, DType::kUInt64); }, Fails(Code::kInvalidArgument, "does not fit"));
  EXPECT_THAT([] { tf::tensor(UINT64_MAX, DType::kInt64); }, Fails(Code::kInvalidArgument, "does not fit"));
  EXPECT_THAT([] { tf::tensor({1, "a"}); }, Fails(Code::kInvalidArgument, "Expected int32"));
  EXPECT_THAT([] { tf::tensor({{1, 2}, {3}}); }, Fails(Code::kInvalidArgument, "one shape"));
  EXPECT_THAT([] { tf::to_vector<float>(tf::tensor(1)); }, Fails(Code::kInvalidArgument, "Expected float32"));
  EXPECT_THAT([] { tf::to_scalar<int>(tf::tensor({1, 2})); }, Fails(Code::kInvalidArgument, "one element"));
}

TEST_F(Client, MistakesAreErrors) {
  const Output x = graph.placeholder("x", DType::kFloat32, {2});
  const tf::Graph other;
  EXPECT_THAT([] { ops::Add(1, 2); }, Fails(Code::kInvalidArgument, "graph.constant"));
  EXPECT_THAT([&] { ops::Add(x, other.constant(1.0)); }, Fails(Code::kInvalidArgument, "another graph"));
  EXPECT_THAT([&] { ops::Add(x, Output()); }, Fails(Code::kInvalidArgument, "empty Output"));
  EXPECT_THAT([&] { ops::MatMul(x, x); }, Fails(Code::kInvalidArgument, "in node 'MatMul'"));
  EXPECT_THAT([&] { session.run(Output()); }, Fails(Code::kInvalidArgument, "empty Output"));
  EXPECT_THAT([&] { session.run(x, {{x, "a"}}); }, Fails(Code::kInvalidArgument, "fed to 'x:0'"));
  EXPECT_THAT([&] { session.run(x, {{x, {1, 2, 3}}}); }, Fails(Code::kInvalidArgument, "x:0"));
  EXPECT_THAT([&] { graph.node("y"); }, Fails(Code::kNotFound, "'y'"));
  EXPECT_THAT([&] { tf::gradient(x, graph.constant(1.0)); }, Fails(Code::kInvalidArgument, "No gradient"));
  EXPECT_THAT([&] { tf::minimize(x, tf::Adam{}); }, Fails(Code::kInvalidArgument, "any variable"));
}

TEST_F(Client, SeveralOutputsHaveNames) {
  const Output x = graph.constant({3, 9, 5, 1});
  EXPECT_THAT(ints(ops::TopKV2(x, 2).indices), ElementsAre(1, 2));
  const std::vector<Output> halves = ops::Split(0, x, 2);
  EXPECT_THAT(ints(ops::AddN(halves)), ElementsAre(8, 10));
  EXPECT_EQ(session.run(halves).size(), 2);
}

TEST_F(Client, OperatorsAddOps) {
  const Output x = graph.constant({1, 2, 3, 4});
  EXPECT_THAT(ints(-x * 2 + x % 2), ElementsAre(-1, -4, -5, -8));
  EXPECT_THAT(tf::to_vector<bool>(session.run(((x > 1) & ~(x >= 3)) | (4 <= x))),
              ElementsAre(false, true, false, true));
}

TEST_F(Client, ScopesLastAsLongAsTheirGuards) {
  const tf::Variable count(graph, "count", 0);
  Output inside;
  {
    const tf::NameScope name(graph, "layer");
    const tf::DeviceScope device(graph, "/cpu:0");
    const tf::ControlDependencies after(graph, {ops::AssignAdd(count, 1)});
    inside = ops::Add(count, 10, {.name = "sum"});
  }
  EXPECT_EQ(inside, graph.output("layer/sum:0"));
  EXPECT_EQ(inside.node->input(1).name(), "layer/sum/y:0");
  EXPECT_EQ(inside.node->device(), "/cpu:0");
  EXPECT_EQ(ops::Neg(count).name(), "Neg:0");
  session.initialize();
  EXPECT_THAT(ints(inside), ElementsAre(11));
}

TEST_F(Client, BranchesAndLoopsHaveGradients) {
  const tf::Variable x(graph, "x", 2.0);
  const auto [count, power] = tf::while_loop([](Output i, Output) { return i < 3; },
                                             [&](Output i, Output product) { return std::array{i + 1, product * x}; },
                                             {graph.constant(0), graph.constant(1.0)});
  const Output y = tf::cond(x > 0, [&] { return x * tf::Variable(graph, "inner", 5.0); }, [&] { return -x; }) + power;
  session.initialize();
  const auto [iterations, value, slope] = session.run({count, y, tf::gradient(y, x)});
  EXPECT_EQ(iterations.number(), 3);
  EXPECT_EQ(value.number(), 10 + 8);
  EXPECT_EQ(slope.number(), 5 + 12);
}

TEST_F(Client, SeededInitializersRepeatButDifferBetweenVariables) {
  const tf::Variable a(graph, "a", {100, 50}, tf::glorot_uniform(1));
  const tf::Variable b(graph, "b", {100, 50}, tf::glorot_uniform(1));
  const tf::Variable c(graph, "c", {2}, tf::filled(7), {.dtype = DType::kInt32, .trainable = false});
  const tf::Session again(graph);
  session.initialize();
  again.initialize();
  EXPECT_EQ(session.run(a), again.run(a));
  EXPECT_NE(session.run(a), session.run(b));
  EXPECT_NEAR(session.run(ops::Max(ops::Abs(a), {0, 1})).number(), 0.2, 1e-3);
  EXPECT_THAT(ints(c), ElementsAre(7, 7));
  EXPECT_THAT(tf::trainable_variables(graph), ElementsAre(a, b));
}

TEST_F(Client, AVariableDoesNotTakeOverAFeed) {
  const tf::Variable w(graph, "w", {1.0, 2.0});
  const Output x = graph.placeholder("x", DType::kFloat32, {2});
  const tf::Step assign = session.prepare({.feeds = {x}, .targets = {ops::Assign(w, x).node}});
  const std::array fed{tf::tensor({3.0, 4.0})};
  assign.run(fed);
  session.run(ops::AssignAdd(w, {1.0, 1.0}).node);
  EXPECT_THAT(floats(w), ElementsAre(4, 5));
  EXPECT_THAT(tf::to_vector<float>(fed[0]), ElementsAre(3, 4));
}

// Two steps on the sum of the squares of w[0], w[0] and w[2], whose gradient is sparse or dense.
std::vector<float> two_steps(const tf::Optimizer& optimizer, bool is_sparse) {
  const tf::Graph graph;
  const tf::Variable w(graph, "w", {1.0, 2.0, 3.0});
  const Output picked = ops::GatherV2(w, {0, 0, 2}, 0);
  tf::Node* train = tf::minimize(ops::Sum(is_sparse ? picked * picked : ops::Mul(w * w, {2, 0, 1}), 0), optimizer);
  const tf::Session session(graph);
  session.initialize();
  session.run(train);
  return tf::to_vector<float>(session.run({w, train})[0]);
}

TEST_F(Client, OptimizersFollowTheirFormulas) {
  const std::vector<std::pair<tf::Optimizer, std::vector<float>>> cases = {
      {tf::GradientDescent{.learning_rate = 0.1}, {0.36, 2, 1.92}},
      {tf::Momentum{.learning_rate = 0.1, .momentum = 0.5}, {0.16, 2, 1.62}},
      {tf::Momentum{.learning_rate = 0.1, .momentum = 0.5, .use_nesterov = true}, {0.06, 2, 1.32}},
      {tf::Adagrad{.learning_rate = 0.1}, {0.833517, 2, 2.830685}},
      {tf::RMSProp{.learning_rate = 0.1, .momentum = 0.5}, {0.451977, 2, 2.370385}},
      {tf::Adam{.learning_rate = 0.1}, {0.800412, 2, 2.800103}},
  };
  for (const auto& [optimizer, expected] : cases) {
    EXPECT_THAT(two_steps(optimizer, false), Pointwise(FloatNear(1e-5), expected));
    EXPECT_THAT(two_steps(optimizer, true), Pointwise(FloatNear(1e-5), expected));
  }
}

TEST_F(Client, APreparedStepIsNotPlannedAgainAndOutlivesItsSession) {
  const Output x = graph.placeholder("x", DType::kFloat32);
  const tf::Step twice = tf::Session(graph).prepare({.feeds = {x}, .fetches = {x * 2}});
  const int64_t plans = tensormill::counters().plans;
  const std::array<float, 2> memory{1, 2};
  EXPECT_THAT(tf::to_vector<float>(twice(tf::Tensor::borrow(DType::kFloat32, {2}, memory.data()))[0]),
              ElementsAre(2, 4));
  EXPECT_EQ(tensormill::counters().plans, plans);
  EXPECT_THAT([&] { twice(); }, Fails(Code::kInvalidArgument, "Expected 1 feeds"));
}

TEST_F(Client, TrainingGoesOnFromACheckpoint) {
  const tf::Variable w(graph, "w", {1.0, 2.0});
  const Output rate = graph.placeholder("rate", DType::kFloat64);
  tf::Node* train = tf::minimize(w * w, tf::Adam{.learning_rate = rate});
  const tf::Saver saver(graph);
  session.initialize();
  session.run(train, {{rate, 0.1}});
  saver.save(session, path("model"));
  const tf::Session later(graph);
  saver.restore(later, path("model"));
  EXPECT_EQ(later.run({w, train}, {{rate, 0.1}})[0], session.run({w, train}, {{rate, 0.1}})[0]);

  const tf::Variable renamed(graph, "renamed", {2}, tf::zeros());
  tf::Saver(graph, {{"w", renamed}}).restore(session, path("model"));
  EXPECT_THAT(floats(renamed), Pointwise(FloatNear(1e-6), {0.9F, 1.9F}));
  EXPECT_THAT([&] { saver.restore(session, path("absent")); }, Fails(Code::kNotFound, "absent"));
}

TEST_F(Client, AnExportedModelIsCalledBySignature) {
  const Output x = graph.placeholder("x", DType::kFloat32, {tf::kUnknown});
  const Output y = x * tf::Variable(graph, "w", 3.0);
  session.initialize();
  tf::write_saved_model(path("model"), session, {{"x", x}}, {{"y", y}});
  const tf::SavedModel model(path("model"));
  EXPECT_EQ(model.signature()({{"x", tf::tensor({1.0, 2.0})}}).at("y"), tf::tensor({3.0, 6.0}));
  const tf::Session loaded(model);
  EXPECT_EQ(loaded.run(loaded.graph().output("w")).number(), 3);
}

}  // namespace
