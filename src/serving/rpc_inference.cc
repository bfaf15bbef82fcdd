#include <algorithm>
#include <mutex>
#include <set>
#include <span>
#include <utility>

#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "serving/rpc_messages.h"

namespace tensormill::serving {
namespace {

namespace pb = google::protobuf;
using Find = absl::FunctionRef<ServableHandle(const ModelSpec&)>;

// What the arena of the request that this thread parses may still take. Its allocator can be given no state.
thread_local size_t arena_allowance = 0;

void* allocate_block(size_t bytes) {
  if (bytes > arena_allowance) throw resource_exhausted("The request has too many parts to be parsed");
  arena_allowance -= bytes;
  return ::operator new(bytes);
}

pb::ArenaOptions arena_options(std::span<char> first_block) {
  pb::ArenaOptions options;
  options.initial_block = first_block.data();
  options.initial_block_size = first_block.size();
  options.max_block_size = size_t{1} << 20;
  options.block_alloc = allocate_block;
  options.block_dealloc = [](void* block, size_t) { ::operator delete(block); };
  return options;
}

// A short list stands for any number of equal elements, and one context for a copy in each example.
class Allowance {
 public:
  explicit Allowance(const Rpc& rpc) : limit_(rpc.options.most_request_bytes), left_(limit_) {}

  void take(int64_t count, size_t element_bytes) {
    if (count <= 0 || element_bytes == 0) return;
    if (count > left_ / element_bytes) throw resource_exhausted("A request may stand for at most {} bytes", limit_);
    left_ -= count * element_bytes;
  }

 private:
  size_t limit_;
  size_t left_;
};

Tensor input_of(const proto::TensorEntry& entry, Allowance& allowance) try {
  const tensorflow::TensorProto& tensor = entry.value();
  const int64_t size = from_proto(tensor.tensor_shape()).size();
  allowance.take(size, size_of(dtype_numbered(tensor.dtype())));
  if (const auto& strings = tensor.string_val(); !strings.empty()) {
    allowance.take(size - strings.size(), strings.rbegin()->size());
  }
  return borrow_from_proto(tensor);
} catch (const Error& error) {
  throw Error(error.code() == Code::kResourceExhausted ? error.code() : Code::kInvalidArgument,
              fmt::format("{}, in the input '{}'", error.what(), entry.key()));
}

Tensor examples_of(const proto::Input& input, const Rpc& rpc) {
  const auto& list = input.has_example_list() ? input.example_list() : input.example_list_with_context();
  Allowance(rpc).take(list.examples_size(), sizeof(std::string) + list.context().size());
  Tensor examples(DType::kString, {list.examples_size()});
  std::ranges::transform(list.examples(), examples.data<std::string>(),
                         [&](const std::string& example) { return list.context() + example; });
  return examples;
}

void describe_call(const Servable& model, const std::string& signature, proto::ModelSpec& spec) {
  describe(model, spec);
  spec.set_signature_name(signature.empty() ? kDefaultSignature : signature);
}

std::string serialized(const Message& message) { return serialize_message(message, MessageForm::kBinary); }

std::string serialize_classifications(const Classifications& result) {
  const Dims& dims = (result.labels ? result.labels : result.scores).dims();
  proto::ClassificationResult message;
  for (int64_t row = 0; row < dims[0]; ++row) {
    auto& classes = *message.add_classifications();
    for (int64_t i = row * dims[1]; i < (row + 1) * dims[1]; ++i) {
      auto& entry = *classes.add_classes();
      if (result.labels) entry.set_label(result.labels.data<std::string>()[i]);
      if (result.scores) entry.set_score(result.scores.data<float>()[i]);
    }
  }
  return serialized(message);
}

std::string serialize_regressions(const Tensor& values) {
  proto::RegressionResult message;
  for (const float value : values.elements<float>()) message.add_regressions()->set_value(value);
  return serialized(message);
}

// Gives a serialized ClassificationResult or RegressionResult.
void run_examples(Api api, const Servable& model, std::string signature, Tensor examples, Rpc& rpc,
                  Completion<std::string> done) {
  ExampleCall call{std::move(signature), std::move(examples), rpc.deadline, [&rpc] { return rpc.is_abandoned(); }};
  if (api == Api::kClassify) {
    model.classify(std::move(call), [done = std::move(done)](Outcome<Classifications> outcome) {
      done(transformed(std::move(outcome), serialize_classifications));
    });
  } else {
    model.regress(std::move(call), [done = std::move(done)](Outcome<Tensor> outcome) {
      done(transformed(std::move(outcome), serialize_regressions));
    });
  }
}

void predict(Rpc& rpc, Find find) {
  RequestArena arena(rpc);
  const auto& request = arena.parse<proto::PredictRequest>();
  rpc.model = request.model_spec().name();
  const ModelSpec spec = spec_of(request.model_spec());
  const ServableHandle model = find(spec);
  PredictCall call{.signature = spec.signature,
                   .output_filter = {request.output_filter().begin(), request.output_filter().end()},
                   .deadline = rpc.deadline,
                   .is_abandoned = [&rpc] { return rpc.is_abandoned(); }};
  Allowance allowance(rpc);
  for (const proto::TensorEntry& input : request.inputs()) call.inputs[input.key()] = input_of(input, allowance);

  model->predict(std::move(call), [&rpc, &model = *model, signature = spec.signature](Outcome<NamedTensors> outcome) {
    rpc.reply(transformed(std::move(outcome), [&](const NamedTensors& outputs) {
      proto::PredictResponse response;
      for (const auto& [name, tensor] : outputs) {
        proto::TensorEntry& entry = *response.add_outputs();
        entry.set_key(name);
        to_proto(tensor, rpc.options.packs_tensors ? ElementForm::kPacked : ElementForm::kListed,
                 *entry.mutable_value());
      }
      describe_call(model, signature, *response.mutable_model_spec());
      return serialized(response);
    }));
  });
}

void classify_or_regress(Api api, Rpc& rpc, Find find) {
  RequestArena arena(rpc);
  const auto& request = arena.parse<proto::ExampleRequest>();
  rpc.model = request.model_spec().name();
  const ModelSpec spec = spec_of(request.model_spec());
  const ServableHandle model = find(spec);
  run_examples(api, *model, spec.signature, examples_of(request.input(), rpc), rpc,
               [&rpc, &model = *model, signature = spec.signature](Outcome<std::string> outcome) {
                 rpc.reply(transformed(std::move(outcome), [&](std::string& result) {
                   proto::ExampleResponse response;
                   response.set_result(std::move(result));
                   describe_call(model, signature, *response.mutable_model_spec());
                   return serialized(response);
                 }));
               });
}

// Gathers the results of a MultiInference call's tasks, and replies after the last.
class Gathering {
 public:
  Gathering(Rpc& rpc, proto::MultiInferenceResponse response)
      : rpc_(rpc), response_(std::move(response)), pending_(response_.results_size()) {}

  void add(int task, Api api, Outcome<std::string> outcome) {
    const std::scoped_lock lock(mutex_);
    if (std::string* bytes = std::get_if<std::string>(&outcome)) {
      auto& result = *response_.mutable_results(task);
      (api == Api::kClassify ? result.mutable_classification_result() : result.mutable_regression_result())
          ->swap(*bytes);
    } else {
      outcome_ = std::move(outcome);
    }
    if (--pending_ == 0) rpc_.reply(transformed(outcome_, [&](std::string&) { return serialized(response_); }));
  }

 private:
  Rpc& rpc_;
  std::mutex mutex_;
  proto::MultiInferenceResponse response_;
  Outcome<std::string> outcome_;  // An error, once a task has failed.
  int pending_;
};

void multi_infer(Rpc& rpc, Find find) {
  RequestArena arena(rpc);
  const auto& request = arena.parse<proto::MultiInferenceRequest>();
  const auto& tasks = request.tasks();
  if (tasks.empty()) throw invalid_argument("The request has no tasks");
  rpc.model = tasks[0].model_spec().name();
  const ServableHandle model = find(spec_of(tasks[0].model_spec()));

  proto::MultiInferenceResponse response;
  std::set<const SignatureRunner*> signatures;
  for (const auto& task : tasks) {
    const std::string& signature = task.model_spec().signature_name();
    if (task.model_spec().name() != rpc.model) throw invalid_argument("All tasks must name the same model");
    if (!signatures.insert(&model->signature(signature)).second) {
      throw invalid_argument("Two tasks name the signature '{}'", signature);
    }
    if (task.method_name() != kClassifyMethod && task.method_name() != kRegressMethod) {
      throw unimplemented("A task's method is '{}', not {} or {}", task.method_name(), kClassifyMethod, kRegressMethod);
    }
    describe_call(*model, signature, *response.add_results()->mutable_model_spec());
  }

  const Tensor examples = examples_of(request.input(), rpc);
  const auto gathering = std::make_shared<Gathering>(rpc, std::move(response));
  for (int i = 0; i < tasks.size(); ++i) {
    const Api api = tasks[i].method_name() == kClassifyMethod ? Api::kClassify : Api::kRegress;
    run_examples(api, *model, tasks[i].model_spec().signature_name(), examples, rpc,
                 [gathering, i, api](Outcome<std::string> outcome) { gathering->add(i, api, std::move(outcome)); });
  }
}

}  // namespace

RequestArena::RequestArena(const Rpc& rpc) : rpc_(rpc), arena_(arena_options(first_block_)) {}

void RequestArena::parse_into(pb::MessageLite& message) {
  // A list doubles as it grows, and its old blocks stay.
  arena_allowance = 4 * rpc_.options.most_request_bytes + (size_t{2} << 20);
  const pb::LogSilencer quiet;
  if (!message.ParseFromArray(rpc_.request.data(), static_cast<int>(rpc_.request.size()))) {
    throw invalid_argument("The request is not a message of its method");
  }
}

ModelSpec spec_of(const proto::ModelSpec& spec) {
  if (spec.name().empty()) throw invalid_argument("The request's model_spec has no name");
  return {.name = spec.name(),
          .version = spec.has_version() ? std::optional(spec.version().value()) : std::nullopt,
          .label = spec.version_label(),
          .signature = spec.signature_name()};
}

void describe(const Servable& model, proto::ModelSpec& spec) {
  spec.set_name(model.name());
  spec.mutable_version()->set_value(model.version());
}

void infer(Api api, Rpc& rpc, Find find) {
  if (api == Api::kPredict) return predict(rpc, find);
  if (api == Api::kMultiInference) return multi_infer(rpc, find);
  classify_or_regress(api, rpc, find);
}

LoggedRequest parse_prediction_log(std::string_view record) {
  const auto log = parse_message<proto::PredictionLog>(record, MessageForm::kBinary, "The record");
  if (log.has_predict_log()) return {Api::kPredict, log.predict_log().request()};
  if (log.has_classify_log()) return {Api::kClassify, log.classify_log().request()};
  if (log.has_regress_log()) return {Api::kRegress, log.regress_log().request()};
  if (log.has_multi_inference_log()) return {Api::kMultiInference, log.multi_inference_log().request()};
  throw unimplemented("The record is no Predict, Classify, Regress or MultiInference log");
}

}  // namespace tensormill::serving
