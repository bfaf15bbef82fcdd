#include "runtime/session.h"

#include <pthread.h>

#include <thread>

#include "base/lru_cache.h"
#include "runtime/executor.h"
#include "runtime/planner.h"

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
    is_freed = true;
  }

  std::shared_ptr<Graph> graph;
  std::unique_ptr<Environment> environment;
  LruCache<Signature, Plan> plans{kMostPlans};
  int generation = fork_generation();
  std::atomic<int> users = 1;  // The calls in progress, and one more until close().
  std::atomic<bool> is_closed;
  std::atomic<bool> is_freed;
};

Session::Session(std::shared_ptr<Graph> graph, SessionOptions options) : state_(std::make_unique<State>()) {
  state_->graph = std::move(graph);
  state_->environment = std::make_unique<Environment>(std::move(options));
}

Session::~Session() {
  close();
  if (state_->generation != fork_generation()) std::ignore = state_.release();
}

std::shared_ptr<const Plan> Session::prepare(const Signature& signature) {
  const State::Call call(*state_);
  return state_->plans.get(signature, [&] {
    std::vector<Node*> nodes = signature.targets;
    for (const Output& feed : signature.feeds) nodes.push_back(feed.node);
    for (const Output& fetch : signature.fetches) nodes.push_back(fetch.node);
    for (const Node* node : nodes) {
      if (&node->graph() != state_->graph.get())
        throw invalid_argument("'{}' is not in this session's graph", node->name());
    }
    const auto lock = state_->graph->lock();
    return make_plan({signature, &state_->environment->default_device()}, *state_->environment);
  });
}

std::vector<Tensor> Session::run(const Plan& plan, std::span<const Tensor> feeds, const RunOptions& options) {
  const State::Call call(*state_);
  Environment& environment = *state_->environment;
  if (plan.environment != &environment) throw invalid_argument("The plan was made by another session");
  if (feeds.size() != plan.feeds.size())
    throw invalid_argument("Expected {} feeds, but got {}", plan.feeds.size(), feeds.size());
  for (size_t i = 0; i < feeds.size(); ++i) check_feed(plan.feeds[i], feeds[i]);

  StepWatch watch(options, environment.options, state_->is_closed);
  return execute(plan, feeds, watch);
}

void Session::close() {
  if (state_->generation != fork_generation()) return;
  if (!state_->is_closed.exchange(true)) state_->leave();
  // A signal handler may close the session from inside one of its runs, which cannot end until this returns.
  while (calls_on_this_thread == 0 && !state_->is_freed) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::vector<std::string> Session::devices() const {
  const State::Call call(*state_);
  std::vector<std::string> names;
  for (const std::unique_ptr<Device>& device : state_->environment->devices) names.push_back(to_string(device->name()));
  return names;
}

}  // namespace tensormill
