// TensorFlow Serving's gRPC methods, from the bytes of a request to those of its reply. Any thread may call these.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "serving/observer.h"
#include "serving/service.h"

namespace tensormill::serving {

class Manager;

struct RpcOptions {
  size_t most_request_bytes = size_t{256} << 20;  // As it is sent, once inflated, and as tensors.
  bool packs_tensors = false;                     // Replies use `tensor_content`.
};

// One call. It lasts until its reply, and the bytes of its request until the method returns.
class Rpc {
 public:
  virtual ~Rpc() = default;

  virtual void reply(Outcome<std::string> response) = 0;  // Once, from any thread.
  virtual bool is_abandoned() { return false; }

  std::string_view request;
  Clock::time_point deadline = Clock::time_point::max();
  RpcOptions options;
  std::string model;  // The name in the request, once that is parsed.
};

// Predict, Classify, Regress or MultiInference. It either throws or replies, perhaps after it has returned.
void infer(Api api, Rpc& rpc, absl::FunctionRef<ServableHandle(const ModelSpec&)> find);

// These give the reply, or throw.
std::string get_model_metadata(Rpc& rpc, Manager& manager);
std::string get_model_status(Rpc& rpc, Manager& manager);
std::string reload_config(Rpc& rpc, Manager& manager);
std::string check_health(Rpc& rpc, Manager& manager);

// As Servable::serialized_signatures() gives them.
std::string serialize_signatures(const MetaGraph& meta_graph);

// The request in a record of a warm-up file.
struct LoggedRequest {
  Api api;
  std::string bytes;
};
LoggedRequest parse_prediction_log(std::string_view record);

// An error's message as a client may be given it: UTF-8, of about 1,024 bytes at most.
std::string message_for_client(const Error& error);

}  // namespace tensormill::serving
