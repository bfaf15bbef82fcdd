#include "runtime/session.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "base/lru_cache.h"
#include "runtime/cluster.h"
#include "runtime/executor.h"
#include "runtime/placer.h"
#include "runtime/planner.h"
#include "runtime/revision.h"

namespace tensormill {

template <typename Hash>
Hash AbslHashValue(Hash hash, const Signature& signature) {  // NOLINT(misc-use-internal-linkage)
  return Hash::combine(std::move(hash), signature.feeds, signature.fetches, signature.targets);
}

namespace {

constexpr size_t kMostPlans = 1024;

// Goes up by one in each forked child.
int fork_generation() {
  static int generation = (pthread_atfork(nullptr, nullptr, [] { ++generation; }), 0);
  return generation;
}

thread_local int calls_on_this_thread = 0;

// All that a client keeps of a step that a server plans.
struct RemoteStep final : Object {
  explicit RemoteStep(Signature signature) : signature(std::move(signature)) {}

  Signature signature;
};

std::shared_ptr<const Plan> plan_for_server(const Signature& signature) {
  auto plan = std::make_shared<Plan>();
  for (const Output& feed : signature.feeds) plan->feeds.push_back({feed, feed.dtype(), feed.shape()});
  plan->enrolment = std::make_shared<RemoteStep>(signature);
  return plan;
}

void check_feed(const Plan::Feed& expected, const Tensor& tensor) {
  if (tensor.dtype() == expected.dtype && expected.shape.admits(tensor.dims())) return;
  throw expected.output.node->blame(invalid_argument(
      "Cannot feed a {} value of shape {} for tensor '{}', which is {} of shape {}", to_string(tensor.dtype()),
      to_string(tensor.dims()), expected.output.name(), to_string(expected.dtype), to_string(expected.shape)));
}

}  // namespace

struct Session::State {
  // Keeps the session open through one call. The last to leave a closed session frees it.
  class Call {
   public:
    explicit Call(State& state) : state_(state) {
      // Locks may have been held, and updates half made, by threads that the child does not have.
      if (state.generation != fork_generation()) {
        throw failed_precondition("A session cannot be used after a fork. Open a new one in the child.");
      }
      for (int users = state.users.load(); true;) {
        if (state.is_closed || users == 0) throw failed_precondition("Attempted to use a closed Session.");
        if (state.users.compare_exchange_weak(users, users + 1)) break;
      }
      ++calls_on_this_thread;
    }
    ~Call() {
      --calls_on_this_thread;
      state_.leave();
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

   private:
    State& state_;
  };

  void leave() {
    if (--users > 0) return;
    plans.clear();
    environment.reset();
    remote.reset();
    is_freed = true;
  }

  // A server that ends the session cancels its steps as close() does, but for a reason of its own.
  template <typename Work>
  auto in_cluster(const RunOptions& options, Work work) {
    Cluster& cluster = *environment->cluster;
    cluster.check();
    StepWatch watch(options, environment->options, cluster.is_over);
    try {
      return work(watch);
    } catch (...) {
      cluster.check();
      throw;
    }
  }

  Graph& graph_of(const Signature& signature) {
    std::vector<Node*> nodes = signature.targets;
    for (const Output& feed : signature.feeds) nodes.push_back(feed.node);
    for (const Output& fetch : signature.fetches) nodes.push_back(fetch.node);
    const std::lock_guard lock(graphs_mutex);
    for (const Node* node : nodes) {
      if (std::ranges::count(graphs, &node->graph(), &std::shared_ptr<Graph>::get) == 0) {
        throw invalid_argument("'{}' is not in this session's graph", node->name());
      }
    }
    return nodes.empty() ? *graphs.back() : nodes.front()->graph();
  }

  // The graph stays unlocked while it waits.
  void meet_tasks(const Graph& graph, const Signature& signature, const RunOptions& options) {
    auto lock = graph.lock();
    const std::vector<DeviceName> tasks = tasks_named_by(needed_nodes(signature), *environment);
    lock.unlock();
    in_cluster(options, [&](StepWatch& watch) {
      for (const DeviceName& task : tasks) environment->cluster->meet(task, watch);
    });
  }

  std::mutex graphs_mutex;
  std::vector<std::shared_ptr<Graph>> graphs;  // Plans and iterators refer to the nodes of each version.
  std::unique_ptr<Environment> environment;    // Null if a server in another process runs the session.
  std::unique_ptr<RemoteSession> remote;
  LruCache<Signature, Plan> plans{kMostPlans};
  int generation = fork_generation();
  std::atomic<int> users = 1;  // The calls in progress, and one more until close().
  std::atomic<bool> is_closed;
  std::atomic<bool> is_freed;
};

Session::Session(std::shared_ptr<Graph> graph, SessionOptions options) : state_(std::make_unique<State>()) {
  state_->graphs.push_back(graph);
  if (options.target.empty()) {
    state_->environment = std::make_unique<Environment>(std::move(options));
  } else if (const std::shared_ptr<Cluster> cluster = ClusterLibrary::get().join(options)) {
    state_->environment = std::make_unique<Environment>(std::move(options), cluster->site(), cluster);
  } else {
    state_->remote = ClusterLibrary::get().connect(std::move(graph), options);
  }
}

Session::~Session() {
  close();
  if (state_->generation != fork_generation()) std::ignore = state_.release();
}

std::shared_ptr<const Plan> Session::prepare(const Signature& signature, const RunOptions& options) {
  const State::Call call(*state_);
  return state_->plans.get(signature, [&] {
    const Graph& graph = state_->graph_of(signature);
    if (state_->remote) return plan_for_server(signature);
    if (state_->environment->cluster) state_->meet_tasks(graph, signature, options);
    const auto lock = graph.lock();
    return make_plan({signature, &state_->environment->default_device()}, *state_->environment);
  });
}

void Session::adopt(std::shared_ptr<Graph> graph) {
  const std::lock_guard lock(state_->graphs_mutex);
  state_->graphs.push_back(std::move(graph));
}

std::vector<Tensor> Session::run(const Plan& plan, std::span<const Tensor> feeds, const RunOptions& options) {
  const State::Call call(*state_);
  const Environment* const environment = state_->environment.get();
  if (plan.environment != environment) throw invalid_argument("The plan was made by another session");
  if (feeds.size() != plan.feeds.size())
    throw invalid_argument("Expected {} feeds, but got {}", plan.feeds.size(), feeds.size());
  for (size_t i = 0; i < feeds.size(); ++i) check_feed(plan.feeds[i], feeds[i]);

  if (environment == nullptr) {
    return state_->remote->run(static_cast<RemoteStep&>(*plan.enrolment).signature, feeds, options, state_->is_closed);
  }
  if (environment->cluster) {
    return state_->in_cluster(options, [&](StepWatch& watch) {
      return plan.revision ? plan.revision->run(plan, feeds, watch) : execute(plan, feeds, watch);
    });
  }
  StepWatch watch(options, environment->options, state_->is_closed);
  return execute(plan, feeds, watch);
}

void Session::close() {
  if (state_->generation != fork_generation()) return;
  if (!state_->is_closed.exchange(true)) {
    if (state_->environment && state_->environment->cluster) state_->environment->cluster->is_over = true;
    state_->leave();
  }
  // A signal handler may close the session from inside one of its runs, which cannot end until this returns.
  while (calls_on_this_thread == 0 && !state_->is_freed) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::vector<std::string> Session::devices() const {
  std::vector<std::string> names;
  for (const DeviceInfo& device : describe_devices()) names.push_back(to_string(device.name));
  return names;
}

std::vector<DeviceInfo> Session::describe_devices(const RunOptions& options) const {
  const State::Call call(*state_);
  if (state_->remote) return state_->remote->devices(options, state_->is_closed);
  Cluster* const cluster = state_->environment->cluster.get();
  if (cluster == nullptr) return state_->environment->site->descriptions;
  return state_->in_cluster(options, [&](StepWatch& watch) {
    std::vector<DeviceInfo> all;
    for (const DeviceName& task : cluster->tasks())
      std::ranges::move(cluster->meet(task, watch), std::back_inserter(all));
    return all;
  });
}

}  // namespace tensormill
