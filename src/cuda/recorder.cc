#include "cuda/recorder.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace tensormill::cuda {
namespace {

using Nodes = std::vector<CUgraphNode>;

class CudaEvent final : public gpu::Event {
 public:
  explicit CudaEvent(const Context& context)
      : context_(context), handle_(own(create_event(), driver_api().cuEventDestroy)) {}

  void wait() const override {
    const Context::Scope scope(context_);
    driver_api().cuEventSynchronize(handle_.get());
  }

  const std::shared_ptr<CUevent_st>& handle() const { return handle_; }

 private:
  const Context& context_;
  std::shared_ptr<CUevent_st> handle_;
};

// The driver itself keeps a destroyed graph until its launches have run.
class CudaRecording final : public gpu::Recording {
 public:
  CudaRecording(const Context& context, CUgraph graph, std::vector<std::shared_ptr<CUevent_st>> events)
      : context_(context), events_(std::move(events)) {
    CUgraphExec executable = nullptr;
    driver_api().cuGraphInstantiateWithFlags(&executable, graph, 0);
    executable_ = own(executable, driver_api().cuGraphExecDestroy);
  }

  void launch() const override {
    const Context::Scope scope(context_);
    driver_api().cuGraphLaunch(executable_.get(), context_.main_stream());
  }

 private:
  const Context& context_;
  std::vector<std::shared_ptr<CUevent_st>> events_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

// While it lasts, calls under "The stream" add nodes to a graph. The mode is relaxed, so that libraries may load code
// and allocate meanwhile, on any thread.
class Capture {
 public:
  explicit Capture(Context& context) : context_(context), lock_(context.side_mutex()) {
    driver_api().cuStreamBeginCapture(context_.side_stream(), CU_STREAM_CAPTURE_MODE_RELAXED);
    context_.set_recording(true);
  }

  ~Capture() {
    if (!context_.is_recording()) return;
    context_.set_recording(false);
    CUgraph graph = nullptr;
    driver_api().cuStreamEndCapture.unchecked(context_.side_stream(), &graph);
    if (graph != nullptr) driver_api().cuGraphDestroy.unchecked(graph);
  }

  // The next node follows these and no others.
  void follow(Nodes nodes) {
    std::ranges::sort(nodes);
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    driver_api().cuStreamUpdateCaptureDependencies(context_.side_stream(), nodes.data(), nullptr, nodes.size(),
                                                   CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  }

  // What the next node would follow.
  Nodes last_nodes() const {
    CUstreamCaptureStatus status{};
    const CUgraphNode* nodes = nullptr;
    const CUgraphEdgeData* edges = nullptr;  // The query fails if there are special edges and we do not ask for them.
    size_t count = 0;
    driver_api().cuStreamGetCaptureInfo(context_.side_stream(), &status, nullptr, nullptr, &nodes, &edges, &count);
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) throw internal_error("A call invalidated the CUDA graph's capture");
    return {nodes, nodes + count};
  }

  std::shared_ptr<CUgraph_st> finish() {
    context_.set_recording(false);
    CUgraph graph = nullptr;
    driver_api().cuStreamEndCapture(context_.side_stream(), &graph);
    return own(graph, driver_api().cuGraphDestroy);
  }

 private:
  Context& context_;
  std::lock_guard<std::recursive_mutex> lock_;
};

}  // namespace

std::unique_ptr<gpu::Event> Recorder::make_event() const { return std::make_unique<CudaEvent>(context_); }

void Recorder::follow(const gpu::Event& event) const {
  driver_api().cuStreamWaitEvent(context_.main_stream(), static_cast<const CudaEvent&>(event).handle().get(), 0);
}

void Recorder::record(gpu::Event& event) {
  const std::shared_ptr<CUevent_st>& handle = static_cast<CudaEvent&>(event).handle();
  if (context_.is_recording()) {
    events_.push_back(handle);
    driver_api().cuEventRecordWithFlags(handle.get(), context_.stream(), CU_EVENT_RECORD_EXTERNAL);
  } else {
    driver_api().cuEventRecord(handle.get(), context_.stream());
  }
}

std::unique_ptr<const gpu::Recording> Recorder::record(std::span<const gpu::Job> jobs) {
  events_.clear();
  Capture capture(context_);
  std::vector<Nodes> ends;  // Of each job. One that queues nothing passes on those that it follows.
  Nodes all_ends;
  for (const gpu::Job& job : jobs) {
    Nodes before;
    for (int earlier : job.after) before.insert(before.end(), ends.at(earlier).begin(), ends.at(earlier).end());
    capture.follow(std::move(before));
    job.queue();
    const Nodes& end = ends.emplace_back(capture.last_nodes());
    all_ends.insert(all_ends.end(), end.begin(), end.end());
  }
  // A capture may end only once the streams that libraries forked from it have rejoined it.
  capture.follow(std::move(all_ends));
  return std::make_unique<CudaRecording>(context_, capture.finish().get(), std::exchange(events_, {}));
}

}  // namespace tensormill::cuda
