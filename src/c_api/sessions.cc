// Sessions, their steps and their devices.
#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "c_api/graphs.h"
#include "c_api/partial_run.h"
#include "c_api/session_messages.h"
#include "c_api/tensors.h"
#include "models/run_metadata.h"
#include "models/saved_model.h"
#include "runtime/device_list.h"

using namespace tensormill;
using namespace tensormill::c_api;

struct TF_SessionOptions {
  std::string target;
  SessionOptions engine;
};

struct TF_Session {
  TF_Session(TF_Graph& graph, const SessionOptions& options)
      : graph(graph), engine(graph.shared_from_this(), options) {}

  static inline std::atomic<uint64_t> last_number;

  TF_Graph& graph;  // The engine keeps it alive.
  Session engine;
  const uint64_t number = ++last_number;
  std::atomic<bool> is_closed;
  FeedConverter feeds;

  std::mutex mutex;  // For the rest.
  std::map<std::string, std::shared_ptr<PartialRun>> partial_runs;
  int64_t partial_runs_begun = 0;
};

struct TF_DeviceList {
  struct Device {
    std::string name;
    std::string type;
    int64_t memory_bytes;
    uint64_t incarnation;
  };

  std::vector<Device> devices;
};

namespace {

constexpr size_t kUsualCount = 4;

using Values = absl::InlinedVector<Tensor, kUsualCount>;

// What a call gives as its step.
struct StepArguments {
  const TF_Output* feeds;
  int feed_count;
  const TF_Output* fetches;
  int fetch_count;
  const TF_Operation* const* targets;
  int target_count;
};

Signature signature_of(const Graph& graph, const StepArguments& step) {
  return {outputs_of(graph, step.feeds, step.feed_count, "feeds"),
          outputs_of(graph, step.fetches, step.fetch_count, "fetches"),
          nodes_of(graph, step.targets, step.target_count, "targets")};
}

bool is_same_step(const StepArguments& step, const Signature& signature) {
  const auto is_same = [](TF_Output given, Output known) {
    return given.oper == to_c(known.node) && given.index == known.index;
  };
  return std::ranges::equal(array_of(step.feeds, step.feed_count, "feeds"), signature.feeds, is_same) &&
         std::ranges::equal(array_of(step.fetches, step.fetch_count, "fetches"), signature.fetches, is_same) &&
         std::ranges::equal(array_of(step.targets, step.target_count, "targets"), signature.targets, {}, {},
                            [](Node* node) { return to_c(node); });
}

// A thread mostly repeats its last step, which then needs neither checking nor the lock of the session's cache.
std::shared_ptr<const Plan> plan_of(TF_Session& session, const StepArguments& step) {
  thread_local struct {
    uint64_t session = 0;
    Signature signature;
    std::weak_ptr<const Plan> plan;  // It goes when the session closes.
  } last;
  if (last.session == session.number && is_same_step(step, last.signature)) {
    if (std::shared_ptr<const Plan> plan = last.plan.lock()) return plan;
  }
  Signature signature = signature_of(session.graph, step);
  std::shared_ptr<const Plan> plan = session.engine.prepare(signature);
  last = {session.number, std::move(signature), plan};
  return plan;
}

Values values_of(TF_Session& session, TF_Tensor* const* tensors, int count) {
  Values values;
  for (const TF_Tensor* tensor : array_of(tensors, count, "values to feed")) {
    values.push_back(session.feeds.from_c(tensor, values.size()));
  }
  return values;
}

// The caller's array of results, which holds nulls unless the whole call succeeds.
class ResultSlots {
 public:
  ResultSlots(TF_Tensor** results, int count) : slots_(array_of(results, count, "results to fill")) {
    std::ranges::fill(slots_, nullptr);
  }

  void fill(std::vector<Tensor> tensors) const {
    try {
      for (size_t i = 0; i < slots_.size(); ++i) slots_[i] = to_c(std::move(tensors[i])).release();
    } catch (...) {
      for (TF_Tensor*& slot : slots_) TF_DeleteTensor(std::exchange(slot, nullptr));
      throw;
    }
  }

 private:
  std::span<TF_Tensor*> slots_;
};

TF_Session& open_session(TF_Session* session) {
  if (required(session, "session").is_closed) throw cancelled("The session has been closed");
  return *session;
}

SessionOptions engine_options(const TF_SessionOptions* options) {
  SessionOptions engine = required(options, "session's options").engine;
  engine.target = options->target;
  return engine;
}

RunOptions run_options_of(const TF_Buffer* buffer, std::vector<TraceEvent>* trace) {
  return buffer != nullptr ? parse_run_options(bytes_of(buffer, "RunOptions"), trace) : RunOptions();
}

std::shared_ptr<PartialRun> partial_run_of(TF_Session& session, const std::string& handle) {
  const std::lock_guard lock(session.mutex);
  const auto found = session.partial_runs.find(handle);
  if (found == session.partial_runs.end()) throw invalid_argument("No partial run '{}' is in progress", handle);
  return found->second;
}

void forget_if_over(TF_Session& session, const std::string& handle, const PartialRun& run) {
  if (!run.is_over()) return;
  const std::lock_guard lock(session.mutex);
  session.partial_runs.erase(handle);
}

const TF_DeviceList::Device& device_at(const TF_DeviceList* list, int index) {
  if (const auto count = std::ssize(required(list, "list of devices").devices); index < 0 || index >= count) {
    throw invalid_argument("There are {} devices, so none at index {}", count, index);
  }
  return list->devices[index];
}

}  // namespace

TF_SessionOptions* TF_NewSessionOptions() { return new (std::nothrow) TF_SessionOptions; }
void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

void TF_SetTarget(TF_SessionOptions* options, const char* target) {
  or_zero([&] { required(options, "options").target = text_of(target, "target"); });
}

void TF_SetConfig(TF_SessionOptions* options, const void* config_proto, size_t length, TF_Status* status) {
  guarded(status,
          [&] { required(options, "options").engine = parse_config(bytes_of(config_proto, length, "ConfigProto")); });
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status) {
  return guarded(status, [&] { return new TF_Session(required(graph, "graph"), engine_options(options)); });
}

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options, const TF_Buffer* run_options,
                                         const char* directory, const char* const* tags, int tag_count, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  return guarded(status, [&] {
    Tags wanted;
    for (const char* tag : array_of(tags, tag_count, "tags")) wanted.insert(text_of(tag, "tag"));
    if (meta_graph_def != nullptr) empty_buffer(meta_graph_def);
    SessionOptions anywhere = engine_options(options);
    anywhere.allow_soft_placement = true;  // The devices that a model names are those of the machine that trained it.
    auto session = std::make_unique<TF_Session>(required(graph, "graph"), anywhere);
    const MetaGraph meta_graph = load_saved_model(session->engine, *graph, text_of(directory, "directory"), wanted,
                                                  run_options_of(run_options, nullptr));
    if (meta_graph_def != nullptr) fill_buffer(meta_graph_def, meta_graph.serialized());
    return session.release();
  });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  guarded(status, [&] {
    required(session, "session").is_closed = true;
    session->engine.close();
    const std::lock_guard lock(session->mutex);
    session->partial_runs.clear();
  });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  guarded(status, [&] { delete session; });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* feeds, TF_Tensor* const* values,
                   int feed_count, const TF_Output* fetches, TF_Tensor** results, int fetch_count,
                   const TF_Operation* const* targets, int target_count, TF_Buffer* run_metadata, TF_Status* status) {
  guarded(status, [&] {
    const ResultSlots slots(results, fetch_count);
    Session& engine = open_session(session).engine;
    if (run_metadata != nullptr) empty_buffer(run_metadata);
    std::vector<TraceEvent> trace;
    const RunOptions options = run_options_of(run_options, run_metadata != nullptr ? &trace : nullptr);
    const auto plan = plan_of(*session, {feeds, feed_count, fetches, fetch_count, targets, target_count});
    std::vector<Tensor> fetched = engine.run(*plan, values_of(*session, values, feed_count), options);
    if (run_metadata != nullptr) fill_buffer(run_metadata, run_metadata_of(trace));
    slots.fill(std::move(fetched));
  });
}

void TF_SessionPRunSetup(TF_Session* session, const TF_Output* feeds, int feed_count, const TF_Output* fetches,
                         int fetch_count, const TF_Operation* const* targets, int target_count, const char** handle,
                         TF_Status* status) {
  guarded(status, [&] {
    required(handle, "handle to set") = nullptr;
    const Signature whole =
        signature_of(open_session(session).graph, {feeds, feed_count, fetches, fetch_count, targets, target_count});
    auto run = std::make_shared<PartialRun>(session->engine, whole);
    const std::lock_guard lock(session->mutex);
    const std::string name = fmt::format("{};{}", session->number, ++session->partial_runs_begun);
    session->partial_runs.emplace(name, std::move(run));
    *handle = strdup(name.c_str());
    if (*handle == nullptr) throw std::bad_alloc();
  });
}

void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* feeds, TF_Tensor* const* values,
                    int feed_count, const TF_Output* fetches, TF_Tensor** results, int fetch_count,
                    const TF_Operation* const* targets, int target_count, TF_Status* status) {
  std::shared_ptr<PartialRun> run;
  guarded(status, [&] {
    const ResultSlots slots(results, fetch_count);
    run = partial_run_of(open_session(session), text_of(handle, "handle"));
    const Signature part =
        signature_of(session->graph, {feeds, feed_count, fetches, fetch_count, targets, target_count});
    slots.fill(run->run(part, values_of(*session, values, feed_count)));
  });
  if (run) or_zero([&] { forget_if_over(*session, handle, *run); });
}

void TF_DeletePRunHandle(const char* handle) { std::free(const_cast<char*>(handle)); }

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return guarded(status, [&] {
    auto list = std::make_unique<TF_DeviceList>();
    for (const DeviceInfo& device : open_session(session).engine.describe_devices()) {
      list->devices.push_back({to_string(device.name), device.name.type.value_or(""),
                               static_cast<int64_t>(device.memory_bytes),
                               session->number << 32 | list->devices.size()});
    }
    return list.release();
  });
}

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }
int TF_DeviceListCount(const TF_DeviceList* list) {
  return list != nullptr ? static_cast<int>(list->devices.size()) : 0;
}

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return guarded(status, [&] { return device_at(list, index).name.c_str(); });
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return guarded(status, [&] { return device_at(list, index).type.c_str(); });
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  int64_t bytes = -1;
  guarded(status, [&] { bytes = device_at(list, index).memory_bytes; });
  return bytes;
}

uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return guarded(status, [&] { return device_at(list, index).incarnation; });
}
