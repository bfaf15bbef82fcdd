#include "serving/loaded_model.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <optional>

#include "base/file_confinement.h"
#include "base/file_system.h"
#include "models/conventions.h"
#include "models/saved_model.h"
#include "models/saved_model_files.h"
#include "serving/inner_inputs.h"
#include "serving/log.h"
#include "serving/rpc.h"

namespace tensormill::serving {
namespace {

constexpr std::chrono::seconds kLongestRunOnZeros{10};  // They may keep a loop from ending.

const std::string& or_default(const std::string& signature) {
  static const std::string default_signature = kDefaultSignature;
  return signature.empty() ? default_signature : signature;
}

const char* method_name_of(Api api) {
  if (api == Api::kPredict) return kPredictMethod;
  return api == Api::kClassify ? kClassifyMethod : kRegressMethod;
}

// Nothing if a shape is unknown beyond its rows.
std::optional<std::vector<Tensor>> zeros_for(const SignatureRunner& runner, int64_t rows) {
  std::vector<Tensor> inputs;
  for (const SignatureRunner::Port& port : runner.inputs()) {
    Dims dims = port.tensor.shape().dims();
    if (!dims.empty() && dims[0] == kUnknown) dims[0] = rows;
    if (!port.tensor.shape().has_rank() || !Shape(dims).is_known()) return std::nullopt;
    const DType dtype = port.tensor.dtype();
    inputs.push_back(kPlainTypes.contains(dtype) ? Tensor::filled(dtype, dims, 0) : Tensor(dtype, dims));
  }
  return inputs;
}

// An output that a Classify or Regress signature may have.
Tensor take_matrix(NamedTensors& outputs, const char* name, DType dtype, int64_t rows) {
  Tensor output = std::move(outputs[name]);
  if (output && (output.dtype() != dtype || output.rank() != 2 || output.dims()[0] != rows)) {
    throw invalid_argument("The output '{}' must be {} with a row for each of {} examples, but is {} of shape {}", name,
                           to_string(dtype), rows, to_string(output.dtype()), to_string(output.dims()));
  }
  return output;
}

Classifications classifications_of(NamedTensors& outputs, int64_t count) {
  Classifications result{.labels = take_matrix(outputs, "classes", DType::kString, count),
                         .scores = take_matrix(outputs, "scores", DType::kFloat32, count)};
  if (!result.labels && !result.scores) throw invalid_argument("Classify needs an output 'classes' or 'scores'");
  if (result.labels && result.scores && result.labels.dims() != result.scores.dims()) {
    throw invalid_argument("The outputs 'classes' and 'scores' have the shapes {} and {}",
                           to_string(result.labels.dims()), to_string(result.scores.dims()));
  }
  return result;
}

Tensor regressions_of(NamedTensors& outputs, int64_t count) {
  const Tensor& values = outputs["outputs"];
  if (values.dtype() != DType::kFloat32 || (values.dims() != Dims{count} && values.dims() != Dims{count, 1})) {
    throw invalid_argument("Regress needs an output 'outputs' with one float32 for each of {} examples", count);
  }
  return values.reshaped({count});
}

}  // namespace

LoadedModel::LoadedModel(std::string name, int64_t version, std::unique_ptr<const LocalFolder> local,
                         ModelOptions options)
    : name_(std::move(name)),
      version_(version),
      checks_method_names_(options.checks_method_names),
      folder_(std::move(local)),
      files_(read_only_folder(folder_->path())),
      graph_(std::make_shared<Graph>()) {
  const std::string& folder = folder_->path();
  options.session.allow_soft_placement = true;
  session_ = std::make_shared<Session>(graph_, options.session);
  {
    const FileConfinement confinement(files_.get());
    const MetaGraph meta_graph = read_saved_model(folder, options.tags);
    naming_source(folder, [&] { with_free_inner_inputs(meta_graph).import_into(*graph_, {.uniquify_names = false}); });
    restore_saved_model(*session_, *graph_, meta_graph, folder);
    for (const Asset& asset : meta_graph.assets()) {
      if (const std::string path = asset_path(folder, asset); !exists(path)) throw not_found("{} is missing", path);
    }
    signatures_ = meta_graph.signatures();
    serialized_signatures_ = serialize_signatures(meta_graph);
  }
  folder_->drop_copied_variables();

  size_t failures = 0;
  for (const auto& [signature, definition] : signatures_) {
    try {
      steps_.emplace(signature, plan(definition, {}));
    } catch (const Error& error) {
      if (signature == kDefaultSignature || ++failures == signatures_.size()) throw;
      log_line("The signature '{}' of {} cannot run: {}", signature, folder, error.what());
      steps_.emplace(signature, error);
    }
  }
}

void LoadedModel::compile(std::span<const int64_t> row_counts) const {
  for (const auto& [signature, outcome] : steps_) {
    const StepPointer* step = std::get_if<StepPointer>(&outcome);
    if (step == nullptr || !(*step)->is_repeatable()) continue;
    for (const int64_t rows : row_counts) {
      try {
        if (const auto inputs = zeros_for((*step)->runner(), rows)) {
          (*step)->run(*inputs, Clock::now() + kLongestRunOnZeros);
        }
      } catch (const Error&) {
        break;  // Zeros need not be valid inputs.
      }
    }
  }
}

void LoadedModel::batch_with(Batcher& batcher, BatchingOptions options) {
  batcher_ = &batcher;
  batching_ = std::move(options);
}

LoadedModel::StepPointer LoadedModel::plan(const SignatureDef& signature,
                                           const std::vector<std::string>& outputs) const {
  const FileConfinement confinement(files_.get());  // Planning folds constants.
  return std::make_shared<Step>(SignatureRunner(session_, *graph_, signature, outputs), files_);
}

const LoadedModel::StepPointer& LoadedModel::whole_step(const std::string& signature) const {
  const auto found = steps_.find(or_default(signature));
  if (found == steps_.end()) {
    const auto key = [](std::string* text, const auto& entry) { *text += entry.first; };
    throw failed_precondition("The model '{}' has no signature '{}'. It has [{}]", name_,
                              absl::Utf8SafeCHexEscape(or_default(signature)), absl::StrJoin(steps_, ", ", key));
  }
  if (const Error* error = std::get_if<Error>(&found->second)) throw Error(*error);
  return std::get<StepPointer>(found->second);
}

LoadedModel::StepPointer LoadedModel::step_for(Api api, const PredictCall& call) const {
  const StepPointer& whole = whole_step(call.signature);
  const std::string& signature = or_default(call.signature);
  if (checks_method_names_) {
    // Predict can call a signature of any of the three methods.
    const std::string& method = signatures_.at(signature).method_name;
    if (method != method_name_of(api) &&
        (api != Api::kPredict || (method != kClassifyMethod && method != kRegressMethod))) {
      throw invalid_argument("The signature '{}' is for '{}', not {}", signature, method, method_name_of(api));
    }
  }
  if (call.output_filter.empty()) return whole;
  std::vector<std::string> key = call.output_filter;
  std::ranges::sort(key);
  key.push_back(signature);
  return filtered_steps_.get(key, [&] { return plan(signatures_.at(signature), call.output_filter); });
}

void LoadedModel::run(Api api, PredictCall call, Completion<NamedTensors> done) const {
  const Clock::time_point start = Clock::now();
  const auto named = [this, api, start](const Step& step, std::vector<Tensor> tensors) {
    if (observer_ != nullptr) observer_->on_run(name_, api, Clock::now() - start);
    NamedTensors outputs;
    for (size_t i = 0; i < tensors.size(); ++i) outputs.emplace(step.runner().outputs()[i].name, std::move(tensors[i]));
    return outputs;
  };

  StepPointer step;
  std::vector<Tensor> inputs;
  std::optional<NamedTensors> outputs;
  try {
    step = step_for(api, call);
    inputs = step->runner().ordered(call.inputs);
    if (batcher_ == nullptr || !step->is_batchable() || !Batcher::can_join(inputs)) {
      outputs = named(*step, step->run(inputs, call.deadline, call.is_abandoned));
    }
  } catch (...) {
    return done(current_error());
  }
  if (outputs) return done(std::move(*outputs));

  auto finish = [self = shared_from_this(), step, named, done = std::move(done)](Outcome<std::vector<Tensor>> outcome) {
    if (Error* error = std::get_if<Error>(&outcome)) return done(std::move(*error));
    done(named(*step, std::get<0>(std::move(outcome))));
  };
  batcher_->add(
      {std::move(step), &batching_, std::move(inputs), call.deadline, std::move(call.is_abandoned), std::move(finish)});
}

template <typename T>
void LoadedModel::run_examples(Api api, ExampleCall call, T (*convert)(NamedTensors&, int64_t),
                               Completion<T> done) const {
  const int64_t count = call.examples.size();
  if (count == 0) return done(invalid_argument("The input has no examples"));
  if (observer_ != nullptr) observer_->on_examples(name_, count);
  run(api,
      {.signature = std::move(call.signature),
       .inputs = {{"inputs", std::move(call.examples)}},
       .deadline = call.deadline,
       .is_abandoned = std::move(call.is_abandoned)},
      [convert, count, done = std::move(done)](Outcome<NamedTensors> outcome) {
        done(transformed(std::move(outcome), [&](NamedTensors& outputs) { return convert(outputs, count); }));
      });
}

void LoadedModel::predict(PredictCall call, Completion<NamedTensors> done) const {
  run(Api::kPredict, std::move(call), std::move(done));
}

void LoadedModel::classify(ExampleCall call, Completion<Classifications> done) const {
  run_examples(Api::kClassify, std::move(call), classifications_of, std::move(done));
}

void LoadedModel::regress(ExampleCall call, Completion<Tensor> done) const {
  run_examples(Api::kRegress, std::move(call), regressions_of, std::move(done));
}

}  // namespace tensormill::serving
