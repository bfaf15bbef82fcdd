// Where the planner puts work that names no task, and what then travels. The cluster is imagined, so sizes can be any.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "graph/colocation.h"
#include "graph/expression.h"
#include "graph/gradients.h"
#include "graph/scope.h"
#include "runtime/cluster.h"
#include "runtime/planner.h"

namespace tensormill {
namespace {

constexpr const char* kHome = "/job:worker/replica:0/task:0";
constexpr const char* kWorker = "/job:worker/replica:0/task:1";
constexpr const char* kIdleWorker = "/job:worker/replica:0/task:2";
constexpr const char* kServer = "/job:ps/replica:0/task:0";

class ImaginedCluster final : public Cluster {
 public:
  ImaginedCluster() {
    for (const char* task : {kHome, kWorker, kIdleWorker, kServer}) {
      tasks_.push_back(DeviceName::parse(task));
      sites_[task] = std::make_shared<Site>(tasks_.back(), SessionOptions{.gpus = {.most_devices = 0}});
      set_memory(task, size_t{1} << 40);
    }
  }

  void set_memory(const char* task, size_t bytes) { sites_.at(task)->descriptions.front().memory_bytes = bytes; }

  std::shared_ptr<Site> site() const override { return sites_.at(kHome); }
  const std::vector<DeviceName>& tasks() const override { return tasks_; }
  std::vector<DeviceInfo> meet(const DeviceName& task, StepWatch&) override { return describe(task); }
  std::vector<DeviceInfo> describe(const DeviceName& task) const override { return site_of(task).descriptions; }
  const Devices* devices_of(const DeviceName& task) const override { return &site_of(task).devices; }
  Handle enrol(const Plan&) override { return nullptr; }
  std::shared_ptr<Rendezvous> start(const Plan&, StepWatch&) override { return nullptr; }
  void check() const override {}

 private:
  const Site& site_of(const DeviceName& task) const { return *sites_.at(to_string(task)); }

  std::vector<DeviceName> tasks_;
  std::map<std::string, std::shared_ptr<Site>> sites_;
};

class PlacementByCost : public testing::Test {
 protected:
  Output source(const char* op, const char* task, const Dims& dims, DType dtype = DType::kFloat32) {
    return on(task, create_node(graph_, op, {}, {{"dtype", dtype}, {"shape", Shape(dims)}}).output(0));
  }
  Output variable(const char* task, const Dims& dims) { return source("VariableV2", task, dims); }
  Output feed(const Dims& dims, DType dtype = DType::kFloat32) {
    return feeds_.emplace_back(source("Placeholder", "", dims, dtype));
  }

  static Output on(const char* device, Output value) {
    value.node->set_device(device);
    return value;
  }

  Output total(Output x) { return apply("Sum", {x, int_vector(graph_, {0, 1})}); }
  static Output product(Output a, Output b) { return apply("MatMul", {a, b}); }

  // Products that take far longer than sending their operand would.
  Output branch(Output x, const char* device = "") {
    const SavedScope scope(graph_);
    scope->device = device;
    for (int i = 0; i < 4; ++i) x = apply("Tanh", {product(x, x)});
    return total(x);
  }

  // It brings a worker into the step.
  Output errand(const char* task) { return on(task, -feed({})); }

  void plan(std::vector<Output> fetches, std::vector<Node*> targets = {}) {
    const auto lock = graph_.lock();
    environment_ = std::make_unique<Environment>(SessionOptions(), cluster_->site(), cluster_);
    plan_ = make_plan({{feeds_, std::move(fetches), std::move(targets)}, &environment_->host()}, *environment_);
  }

  std::string task_of(Output value) const {
    const auto& moves = plan_->placement.moves;
    const auto move = std::ranges::find(moves, value.node, [](const auto& each) { return each.first; });
    return move != moves.end() ? to_string(tensormill::task_of(*move->second)) : kHome;
  }
  size_t moves() const { return plan_->placement.moves.size(); }

  const Plan& share_of(const std::string& task) const {
    const auto share = std::ranges::find(plan_->shares, DeviceName::parse(task), &Share::task);
    return share != plan_->shares.end() ? share->plan : *plan_;
  }

  // The tensors that it sends, and how many of them are whole variables.
  using Sent = std::pair<size_t, size_t>;
  Sent sent_by(const char* task) const {
    Sent sent;
    for (const Task& each : share_of(task).tasks) {
      for (const Task::Send& send : each.sends) {
        sent.first += send.slots.size();
        sent.second += each.is_loan() ? send.slots.size() : 0;
      }
    }
    return sent;
  }

  const Task& region_with(Output value) const {
    return *std::ranges::find_if(share_of(task_of(value)).tasks, [&](const Task& task) {
      return task.region && std::ranges::count(task.region->recipe().ops, value.node, &Recipe::Op::node) > 0;
    });
  }

  Graph graph_;
  std::vector<Output> feeds_;
  std::shared_ptr<ImaginedCluster> cluster_ = std::make_shared<ImaginedCluster>();
  std::unique_ptr<Environment> environment_;
  std::shared_ptr<const Plan> plan_;
};

TEST_F(PlacementByCost, AReductionRunsBesideItsVariable) {
  const Output weights = variable(kServer, {4000, 1000});
  const Output sum = total(apply("Square", {weights - 1}));
  const Output scaled = sum * feed({500, 500});
  plan({scaled});
  EXPECT_EQ(task_of(sum), kServer);
  EXPECT_EQ(task_of(scaled), kHome);
  EXPECT_EQ(sent_by(kServer), Sent(1, 0));
  EXPECT_EQ(sent_by(kHome), Sent(0, 0));
}

TEST_F(PlacementByCost, OnlyTheRowsOfATableTravel) {
  const Output rows =
      apply("GatherV2", {variable(kServer, {1'000'000, 64}), feed({128}, DType::kInt32), int_scalar(graph_, 0)});
  plan({product(rows, feed({64, 64}))});
  EXPECT_EQ(task_of(rows), kServer);
  EXPECT_EQ(moves(), 1);
  EXPECT_EQ(sent_by(kServer), Sent(1, 0));
}

TEST_F(PlacementByCost, AnInitialValueIsMadeWhereItGoes) {
  const Output ones = apply("Fill", {int_vector(graph_, {4000, 1000}), constant(graph_, Tensor::scalar(1.0F))});
  plan({}, {apply("Assign", {variable(kServer, {4000, 1000}), ones}).node});
  EXPECT_EQ(task_of(ones), kServer);
  EXPECT_EQ(sent_by(kHome), Sent(0, 0));
}

TEST_F(PlacementByCost, AServerTakesNoneOfAWorkersTraining) {
  // With one example, the products would take less time than sending the weights does.
  const std::vector weights{variable(kServer, {2000, 2000}), variable(kServer, {2000, 2000})};
  const Output decay = total(apply("Square", {weights[0]}));
  const Output loss = total(product(product(feed({1, 2000}), weights[0]), weights[1])) + decay;
  const std::vector<Gradient> slopes = gradients({&loss, 1}, weights);
  plan({loss}, {apply("AssignSub", {weights[0], slopes[0].values}).node,
                apply("AssignSub", {weights[1], slopes[1].values}).node});
  EXPECT_EQ(moves(), 0);
  EXPECT_EQ(sent_by(kServer), Sent(2, 2));
  EXPECT_EQ(sent_by(kHome), Sent(2, 0));
}

TEST_F(PlacementByCost, DevicesAndColocationAreObeyed) {
  const Output weights = variable(kServer, {4000, 1000});
  for (const char* device : {kHome, "/job:worker"}) {
    plan({on(device, total(weights))});
    EXPECT_EQ(moves(), 0);
  }
  const Output sum = total(weights);
  plan({sum});
  EXPECT_EQ(moves(), 1);
  note_colocation(*sum.node, *feed({}).node);
  plan({sum});
  EXPECT_EQ(moves(), 0);
}

TEST_F(PlacementByCost, StateAndFilesStay) {
  const Output noise = apply("RandomUniform", {int_vector(graph_, {4000, 1000})}, {{"dtype", DType::kFloat32}});
  const Output text = apply("ReadFile", {source("VariableV2", kServer, {}, DType::kString)});
  plan({text}, {apply("Assign", {variable(kServer, {4000, 1000}), noise}).node});
  EXPECT_EQ(moves(), 0);
}

TEST_F(PlacementByCost, SmallWorkStays) {
  plan({total(variable(kServer, {100, 100})), branch(feed({32, 32})), branch(feed({32, 32})), errand(kWorker)});
  EXPECT_EQ(moves(), 0);
}

TEST_F(PlacementByCost, HeavyBranchesSpreadOverTheWorkersOfTheStep) {
  const Output first = branch(feed({2000, 2000}));
  const Output second = branch(feed({2000, 2000}));
  const Output both = first + second;
  plan({both});
  EXPECT_TRUE(plan_->shares.empty());

  plan({both, errand(kWorker), variable(kServer, {})});
  const auto [stayed, moved] = task_of(first) == kHome ? std::pair(first, second) : std::pair(second, first);
  EXPECT_EQ(task_of(stayed), kHome);
  EXPECT_EQ(task_of(moved), kWorker);
  EXPECT_EQ(plan_->shares.size(), 2);
  EXPECT_EQ(sent_by(kHome), Sent(2, 0));
  EXPECT_EQ(sent_by(kWorker), Sent(2, 0));
  EXPECT_NE(&region_with(stayed), &region_with(both));  // Or one branch would wait for the other.
}

TEST_F(PlacementByCost, TowersKeepTheirWorkAndRunAtOnce) {
  const Output x = on(kHome, -feed({2000, 2000}));
  const Output first = branch(x, kHome);
  const Output both = first + branch(x, kWorker);
  plan({both});
  EXPECT_EQ(moves(), 0);
  EXPECT_EQ(sent_by(kHome), Sent(1, 0));
  EXPECT_NE(&region_with(first), &region_with(x));
  EXPECT_NE(&region_with(first), &region_with(both));
}

TEST_F(PlacementByCost, MemoryIsRespected) {
  const std::vector fetches{branch(feed({2000, 2000})), branch(feed({2000, 2000})), errand(kWorker)};
  cluster_->set_memory(kWorker, 20 << 20);  // An operand and a result are 32 MB.
  plan(fetches);
  EXPECT_EQ(moves(), 0);

  // Here moving saves no time, but the session's task has no room.
  feeds_.clear();
  const Output large = product(feed({4000, 8}), feed({8, 4000}));
  const std::vector sums{total(large), total(apply("Tanh", {large})), errand(kWorker)};
  cluster_->set_memory(kWorker, 200 << 20);
  plan(sums);
  EXPECT_EQ(moves(), 0);
  cluster_->set_memory(kHome, 20 << 20);
  plan(sums);
  EXPECT_EQ(task_of(large), kWorker);
}

TEST_F(PlacementByCost, ManyBranchesAreSharedEvenly) {
  std::vector<Output> sums{errand(kWorker)};
  for (int i = 0; i < 500; ++i) sums.push_back(branch(feed({2000, 2000})));
  plan(sums);
  EXPECT_NEAR(std::ranges::count(sums, kWorker, [&](Output sum) { return task_of(sum); }), 250, 25);
}

TEST_F(PlacementByCost, LargeUpdatesReachAServerInInstalments) {
  const Output change = feed({});
  std::vector<Node*> updates;
  for (int i = 0; i < 6; ++i) {
    const Output weights = variable(kServer, {2048, 1024});
    updates.push_back(apply("AssignSub", {weights, on(kHome, weights * change)}).node);
  }
  plan({}, updates);
  EXPECT_EQ(sent_by(kHome), Sent(6, 0));
  EXPECT_EQ(std::ranges::count_if(share_of(kServer).tasks, [](const Task& task) { return task.region != nullptr; }), 3);
}

}  // namespace
}  // namespace tensormill
