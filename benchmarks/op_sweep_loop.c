// The native loop of op_sweep.py. It is handed a library's functions, so that one build times both engines.
#include <stddef.h>
#include <tensormill/c_api.h>

typedef struct {
  __typeof__(TF_SessionRun)* run;
  __typeof__(TF_DeleteTensor)* delete_tensor;
  TF_Session* session;
  const TF_Output* feeds;
  TF_Tensor* const* values;
  const TF_Output* fetches;
  TF_Tensor** results;
  const TF_Operation* const* targets;
  TF_Status* status;
  int feed_count, fetch_count, target_count;
} Step;

// The results of the last run stay in `results`, which must start as nulls.
__attribute__((visibility("default"))) void repeat(const Step* step, long count) {
  for (long run = 0; run < count; ++run) {
    for (int i = 0; i < step->fetch_count; ++i) step->delete_tensor(step->results[i]);
    step->run(step->session, NULL, step->feeds, step->values, step->feed_count, step->fetches, step->results,
              step->fetch_count, step->targets, step->target_count, NULL, step->status);
  }
}
