#include "client/session.h"

#include <algorithm>

#include "client/variable.h"
#include "models/saved_model.h"
#include "models/saver.h"

namespace tensormill::client {

Feed::Feed(Output fed, const Input& value) : fed(fed) {
  if (!fed) throw invalid_argument("Cannot feed an empty Output");
  try {
    this->value = value.to_tensor(fed.dtype());
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}\n  in the value fed to '{}'", error.what(), fed.name()));
  }
}

Step::Step(std::shared_ptr<tensormill::Session> session, const Signature& signature)
    : session_(std::move(session)), plan_(session_->prepare(signature)) {}

Session::Session(const Graph& graph, const SessionOptions& options)
    : graph_(graph), session_(std::make_shared<tensormill::Session>(graph.shared(), options)) {}

Session::Session(const SavedModel& model) : graph_(model.graph()), session_(model.session()) {}

void Session::initialize() const {
  Call call;
  for (const auto& [name, variable] : variables_of(graph_)) call.targets.push_back(initializer_of(*variable));
  prepare(std::move(call))();
}

Tensor Session::run(Output fetch, const Feeds& feeds, const RunOptions& options) const {
  return run<1>({fetch}, feeds, options).front();
}

void Session::run(Node* target, const Feeds& feeds, const RunOptions& options) const {
  run<1>({target}, feeds, options);
}

Step Session::prepare(Call call) const {
  if (std::ranges::count(call.feeds, Output()) > 0 || std::ranges::count(call.fetches, Output()) > 0 ||
      std::ranges::count(call.targets, nullptr) > 0) {
    throw invalid_argument("Cannot run with an empty Output or a null Node");
  }
  return {session_, {std::move(call.feeds), std::move(call.fetches), std::move(call.targets)}};
}

void Session::run_into(std::span<Tensor> results, std::span<const Fetch> fetches, const Feeds& feeds,
                       const RunOptions& options) const {
  Call call;
  std::vector<Tensor> values;
  for (const Feed& feed : feeds) {
    call.feeds.push_back(feed.fed);
    values.push_back(feed.value);
  }
  for (const Fetch& fetch : fetches) {
    if (fetch.output) {
      call.fetches.push_back(fetch.output);
    } else {
      call.targets.push_back(fetch.node);
    }
  }
  std::vector<Tensor> fetched = prepare(std::move(call)).run(values, options);
  auto next = fetched.begin();
  for (size_t i = 0; i < fetches.size(); ++i) {
    if (fetches[i].output) results[i] = std::move(*next++);
  }
}

}  // namespace tensormill::client
