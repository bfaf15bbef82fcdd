// The Servable of a SavedModel: a session, and a planned step for each signature.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/lru_cache.h"
#include "serving/batcher.h"
#include "serving/local_folder.h"
#include "serving/service.h"

namespace tensormill::serving {

struct ModelOptions {
  Tags tags = {kServeTag};
  SessionOptions session;
  bool checks_method_names = false;
};

class LoadedModel : public Servable, public std::enable_shared_from_this<LoadedModel> {
 public:
  // Throws if it cannot be restored, or its default signature or all of them cannot be planned. Another signature that
  // cannot be planned fails its own requests.
  LoadedModel(std::string name, int64_t version, std::unique_ptr<const LocalFolder> local, ModelOptions options);

  // Compiles each repeatable signature for these numbers of rows, where its other extents are known, by running it on
  // zeros.
  void compile(std::span<const int64_t> row_counts) const;

  // Calls before these are not counted, nor batched. Only for the thread that loads it.
  void report_to(Observer& observer) { observer_ = &observer; }
  void batch_with(Batcher& batcher, BatchingOptions options);

  const std::string& name() const override { return name_; }
  int64_t version() const override { return version_; }
  const Signatures& signatures() const override { return signatures_; }
  const SignatureRunner& signature(const std::string& name) const override { return whole_step(name)->runner(); }
  const std::string& serialized_signatures() const override { return serialized_signatures_; }

  void predict(PredictCall call, Completion<NamedTensors> done) const override;
  void classify(ExampleCall call, Completion<Classifications> done) const override;
  void regress(ExampleCall call, Completion<Tensor> done) const override;

 private:
  using StepPointer = std::shared_ptr<const Step>;

  StepPointer plan(const SignatureDef& signature, const std::vector<std::string>& outputs) const;
  const StepPointer& whole_step(const std::string& signature) const;
  StepPointer step_for(Api api, const PredictCall& call) const;
  void run(Api api, PredictCall call, Completion<NamedTensors> done) const;

  // `convert` takes the outputs and the number of examples.
  template <typename T>
  void run_examples(Api api, ExampleCall call, T (*convert)(NamedTensors&, int64_t), Completion<T> done) const;

  std::string name_;
  int64_t version_;
  bool checks_method_names_;
  std::unique_ptr<const LocalFolder> folder_;
  std::shared_ptr<FileStore> files_;
  std::shared_ptr<Graph> graph_;
  std::shared_ptr<Session> session_;
  Signatures signatures_;
  std::string serialized_signatures_;
  std::map<std::string, Outcome<StepPointer>> steps_;
  mutable LruCache<std::vector<std::string>, Step> filtered_steps_{64};  // By the outputs, and then the signature.
  Observer* observer_ = nullptr;
  Batcher* batcher_ = nullptr;
  BatchingOptions batching_;
};

}  // namespace tensormill::serving
