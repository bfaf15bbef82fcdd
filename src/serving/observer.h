// Hears of what a model server does, in order to count it. Any thread may call it, and its methods must not throw.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "serving/service.h"

namespace tensormill::serving {

enum class Api : uint8_t { kPredict, kClassify, kRegress, kMultiInference };
enum class Entrypoint : uint8_t { kGrpc, kRest };

using Duration = std::chrono::steady_clock::duration;
using Failure = std::optional<Code>;  // Nothing for a success.

template <typename T>
Failure failure_of(const Outcome<T>& outcome) {
  const Error* error = std::get_if<Error>(&outcome);
  return error != nullptr ? Failure(error->code()) : std::nullopt;
}

class Observer {
 public:
  virtual ~Observer() = default;

  // From a front end, as it replies. `model` is empty unless Service::has_model() knows the name.
  virtual void on_request(std::string_view /*model*/, Api /*api*/, Entrypoint /*entrypoint*/, Failure /*failure*/,
                          Duration /*latency*/) {}

  // From the core: the part of a successful request that was spent in the model, queueing included.
  virtual void on_run(std::string_view /*model*/, Api /*api*/, Duration /*latency*/) {}
  virtual void on_examples(std::string_view /*model*/, int64_t /*count*/) {}  // Of a Classify or Regress request.
  virtual void on_dequeue(Duration /*waited*/) {}                             // A request joins a running batch.
  virtual void on_batch(int64_t /*rows*/) {}
  virtual void on_load(std::string_view /*model*/, Failure /*failure*/, Duration /*latency*/) {}
  virtual void on_warm_up(std::string_view /*model*/, int64_t /*records*/, Failure /*failure*/, Duration /*latency*/) {}

  // The sum over a counter's labels, by a name such as "/tensorflow/serving/request_count". Zero if there is none.
  virtual int64_t counter_total(std::string_view /*name*/) const { return 0; }
};

}  // namespace tensormill::serving
