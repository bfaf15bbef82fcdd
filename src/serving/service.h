// What a model server does, whichever transport asks: tensors in, tensors out, and failures as Error.
//
// A front end finds a version of a model, decodes the request by that version's signature, and calls it:
//
//     const auto model = service.find(spec);
//     model->predict({.inputs = decode(body, model->signature(spec.signature))}, [](Outcome<NamedTensors> outputs) {});
//
// Any thread may call anything here.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"
#include "models/meta_graph.h"
#include "models/signature_runner.h"

namespace tensormill::serving {

using Clock = std::chrono::steady_clock;

inline constexpr const char* kClassifyMethod = "tensorflow/serving/classify";
inline constexpr const char* kRegressMethod = "tensorflow/serving/regress";

struct ModelSpec {
  std::string name;
  std::optional<int64_t> version;  // With neither this nor a label, the latest.
  std::string label;
  std::string signature;  // Empty for kDefaultSignature.
};

template <typename T>
using Outcome = std::variant<T, Error>;

// What `convert` gives or throws for a value, or else the error.
template <typename T, typename Convert>
Outcome<std::invoke_result_t<Convert, T&>> transformed(Outcome<T> outcome, Convert convert) try {
  if (Error* error = std::get_if<Error>(&outcome)) return std::move(*error);
  return convert(std::get<T>(outcome));
} catch (...) {
  return current_error();
}

// Called exactly once, and must not throw. Without batching, that is on the caller's thread before the call returns.
// With it, it may be later and on a batch's thread.
template <typename T>
using Completion = std::function<void(Outcome<T>)>;

// Asked now and then during a long step, which stops if the client has gone. It may be empty, and is not asked
// once the call has completed.
using IsAbandoned = std::function<bool()>;

struct PredictCall {
  std::string signature;
  NamedTensors inputs;                     // They may be borrowed, until the call returns.
  std::vector<std::string> output_filter;  // Empty for all.
  Clock::time_point deadline = Clock::time_point::max();
  IsAbandoned is_abandoned;
};

struct ExampleCall {
  std::string signature;
  Tensor examples;  // A vector of serialized Examples. A context is put before the bytes of each, which merges them.
  Clock::time_point deadline = Clock::time_point::max();
  IsAbandoned is_abandoned;
};

// Each is [examples, classes]. One of the two may be absent.
struct Classifications {
  Tensor labels;  // Strings.
  Tensor scores;  // Float32.
};

// One loaded version of a model. It stays loaded while anyone holds it, and holds itself until a call completes.
class Servable {
 public:
  virtual ~Servable() = default;

  virtual const std::string& name() const = 0;
  virtual int64_t version() const = 0;
  virtual const Signatures& signatures() const = 0;

  // The dense inputs and outputs of a signature. Throws kFailedPrecondition if there is none of that name.
  virtual const SignatureRunner& signature(const std::string& name) const = 0;

  // A serialized tensorflow.serving.SignatureDefMap: field 1 maps names to SignatureDefs as the model has them.
  virtual const std::string& serialized_signatures() const = 0;

  // These never throw.
  virtual void predict(PredictCall call, Completion<NamedTensors> done) const = 0;
  virtual void classify(ExampleCall call, Completion<Classifications> done) const = 0;
  virtual void regress(ExampleCall call, Completion<Tensor> done) const = 0;  // A float32 vector.
};

using ServableHandle = std::shared_ptr<const Servable>;

struct VersionStatus {
  // The numbers are those of tensorflow.serving.ModelVersionStatus.State.
  enum class State : uint8_t { kStart = 10, kLoading = 20, kAvailable = 30, kUnloading = 40, kEnd = 50 };

  int64_t version = 0;
  State state = State::kStart;
  std::optional<Error> error;  // Why it did not load.
};

class Service {
 public:
  virtual ~Service() = default;

  // Throws kNotFound for a model or version that is not available, and kInvalidArgument for an unknown label.
  virtual ServableHandle find(const ModelSpec& spec) const = 0;

  // Of the version that `spec` names by number, or else of all, highest first. Throws kNotFound if there is none.
  virtual std::vector<VersionStatus> status(const ModelSpec& spec) const = 0;

  // Whether the config names such a model. A name that it lacks must not become a metric's label.
  virtual bool has_model(std::string_view name) const = 0;

  // False while there are models but none is available, and once the server has been told to stop.
  virtual bool is_ready() const = 0;
};

}  // namespace tensormill::serving
