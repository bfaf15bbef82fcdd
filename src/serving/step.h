// One signature of a served model, planned for some of its outputs. It runs under a deadline, and can touch no file but
// to read the model's own. Any thread may call it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/file_store.h"
#include "models/signature_runner.h"
#include "serving/service.h"

namespace tensormill::serving {

class Step {
 public:
  Step(SignatureRunner runner, std::shared_ptr<FileStore> files);

  const SignatureRunner& runner() const { return runner_; }

  // Whether it changes no variable, table or queue, so that a run which nobody asked for does no harm.
  bool is_repeatable() const { return is_repeatable_; }

  // Whether it is repeatable, and every input and output may have any number of rows.
  bool is_batchable() const { return is_batchable_; }

  std::vector<Tensor> run(std::span<const Tensor> inputs, Clock::time_point deadline,
                          IsAbandoned is_abandoned = {}) const;

 private:
  std::shared_ptr<FileStore> files_;  // It outlives the session, whose datasets' threads use it.
  SignatureRunner runner_;
  bool is_repeatable_;
  bool is_batchable_;
};

}  // namespace tensormill::serving
