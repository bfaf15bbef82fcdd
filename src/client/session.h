// Runs a graph, and holds the values of its variables. Any thread may call these, and runs may overlap.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "client/graph.h"
#include "runtime/session.h"

namespace tensormill {
class SavedModel;
}  // namespace tensormill

namespace tensormill::client {

// A literal takes the dtype of what it feeds. A Tensor is not copied, so Tensor::borrow() feeds memory in place.
struct Feed {
  Feed(Output fed, const Input& value);

  Output fed;
  Tensor value;
};
using Feeds = std::vector<Feed>;

// A run that is planned once and then called with no lookup. It keeps its session alive.
class Step {
 public:
  // One Tensor for each feed. It gives one for each fetch.
  template <std::same_as<Tensor>... Tensors>
  std::vector<Tensor> operator()(const Tensors&... feeds) const {
    return run(std::array<Tensor, sizeof...(feeds)>{feeds...});
  }
  std::vector<Tensor> run(std::span<const Tensor> feeds, const RunOptions& options = {}) const {
    return session_->run(*plan_, feeds, options);
  }

 private:
  friend class Session;
  Step(std::shared_ptr<tensormill::Session> session, const Signature& signature);

  std::shared_ptr<tensormill::Session> session_;
  std::shared_ptr<const Plan> plan_;
};

// Copies share one session.
class Session {
 public:
  explicit Session(const Graph& graph, const SessionOptions& options = {});
  explicit Session(const SavedModel& model);  // The one that the model runs in.

  const Graph& graph() const { return graph_; }
  tensormill::Session& engine() const { return *session_; }

  // Gives each variable of the graph, an optimizer's too, its initial value.
  void initialize() const;

  Tensor run(Output fetch, const Feeds& feeds = {}, const RunOptions& options = {}) const;
  void run(Node* target, const Feeds& feeds = {}, const RunOptions& options = {}) const;

  // These give a Tensor for each fetch, which is empty for a Node.
  //
  //     auto [value, _] = session.run({loss, train}, {{x, images}, {rate, 0.1}});
  template <size_t N>
  std::array<Tensor, N> run(const Fetch (&fetches)[N], const Feeds& feeds = {}, const RunOptions& options = {}) const {
    std::array<Tensor, N> results;
    run_into(results, fetches, feeds, options);
    return results;
  }
  template <std::convertible_to<Fetch> T>
  std::vector<Tensor> run(const std::vector<T>& fetches, const Feeds& feeds = {},
                          const RunOptions& options = {}) const {
    std::vector<Tensor> results(fetches.size());
    run_into(results, std::vector<Fetch>(fetches.begin(), fetches.end()), feeds, options);
    return results;
  }

  //     const Step step = session.prepare({.feeds = {x, y}, .fetches = {loss}, .targets = {train}});
  struct Call {
    std::vector<Output> feeds = {};
    std::vector<Output> fetches = {};
    std::vector<Node*> targets = {};
  };
  Step prepare(Call call) const;

  // Cancels the runs in progress and frees the session's state, as happens when its last copy and Step are gone.
  void close() const { session_->close(); }

 private:
  void run_into(std::span<Tensor> results, std::span<const Fetch> fetches, const Feeds& feeds,
                const RunOptions& options) const;

  Graph graph_;
  std::shared_ptr<tensormill::Session> session_;
};

}  // namespace tensormill::client
