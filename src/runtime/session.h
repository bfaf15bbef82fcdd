// Runs parts of a graph, and owns the variables, queues and random streams that last between runs. Any thread may call
// any method, and runs may overlap.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "graph/graph.h"

namespace tensormill {

struct DeviceInfo;
struct Plan;

struct GpuOptions {
  int most_devices = 1024;
  std::string visible_device_list;  // As in "2,0": the GPUs to use, in order. Empty for all.
  double memory_fraction = 0;       // Of each GPU's memory, that the process may hold. Zero for all.
  bool allows_tf32 = false;         // Float32 products may round their operands to 11 bits.
};

struct SessionOptions {
  int cpu_devices = 1;
  bool allow_soft_placement = false;
  std::chrono::milliseconds timeout{0};  // For each run; zero for none.
  bool interpret = false;                // Use the scalar evaluator, which is the reference, in place of compiled code.
  GpuOptions gpus;
  bool logs_placement = false;  // Print each node's device when a step first needs it.

  // "grpc://host:port", to run on a server. That server's options then choose the devices.
  std::string target;
  std::vector<std::string> device_filters;  // If any: the other tasks that it may use, as in "/job:ps".
  bool isolates_state = false;              // Its variables and queues are its own, and not the servers'.
  bool mixes_precision = false;  // Float32 products and convolutions round their operands and results to bfloat16.
};

// What a step takes, gives and does.
struct Signature {
  std::vector<Output> feeds;
  std::vector<Output> fetches;
  std::vector<Node*> targets;

  bool operator==(const Signature&) const = default;
};

// One kernel or library call. Fused work goes by the last of its nodes.
struct TraceEvent {
  const Node* node;
  std::string device;
  std::chrono::system_clock::time_point begin;
  std::chrono::system_clock::time_point end;
};

struct RunOptions {
  std::chrono::milliseconds timeout{0};  // Zero for the session's.

  // Called on the running thread about every 50 ms of a long step or wait. If it returns true, the step is cancelled.
  std::function<bool()> is_interrupted;

  // If given, it gains the events of the step, up to a million.
  std::vector<TraceEvent>* trace = nullptr;
};

class Session {
 public:
  explicit Session(std::shared_ptr<Graph> graph, SessionOptions options = {});
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // The plan for a signature, from a bounded cache. It stays valid as the graph grows, for this session only. The
  // options limit the wait for the tasks of a cluster that it needs.
  std::shared_ptr<const Plan> prepare(const Signature& signature, const RunOptions& options = {});

  // From now on signatures are of this graph, a later version of the session's. State goes by the names of nodes.
  void adopt(std::shared_ptr<Graph> graph);

  // Takes a tensor for each feed, checks its dtype and static shape, and gives one for each fetch. Feeds may be
  // borrowed. Results are never borrowed, and never change; one that is_sole_owner() is the caller's to write.
  std::vector<Tensor> run(const Plan& plan, std::span<const Tensor> feeds, const RunOptions& options = {});

  // Cancels the runs in progress, waits for them, and frees the session's state. Later runs fail.
  void close();

  // Full names, such as "/job:localhost/replica:0/task:0/device:CPU:0".
  std::vector<std::string> devices() const;

  // In a cluster, it waits for all the tasks that the session may use.
  std::vector<DeviceInfo> describe_devices(const RunOptions& options = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensormill
