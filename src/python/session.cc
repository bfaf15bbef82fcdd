// Session.run: from Python's fetches and feeds to a step, and from its results back.
//
// Tensors, operations, lists, tuples, dicts and ready arrays are handled here, since a small step takes less
// time than a few lines of Python. For anything else, and to word an error, it asks the Python session: the client.
#include "runtime/session.h"

#include <absl/container/inlined_vector.h>
#include <nanobind/stl/shared_ptr.h>

#include <algorithm>
#include <thread>

#include "base/counters.h"
#include "python/bindings.h"
#include "python/interruptible.h"
#include "runtime/device_list.h"

namespace tensormill::python {
namespace {

constexpr size_t kUsualCount = 8;
constexpr int kPollsInLongStep = 40;  // About two seconds.
constexpr int kGrowingStepsBeforeWarning = 500;

template <typename T>
using SmallVector = absl::InlinedVector<T, kUsualCount>;

struct BoundSession {
  BoundSession(const std::shared_ptr<Graph>& graph, const SessionOptions& options)
      : graph(*graph), owner(new Session(graph, options)), session(*owner) {}
  BoundSession(const BoundSession&) = delete;
  BoundSession& operator=(const BoundSession&) = delete;

  // Closing joins the threads of datasets, which may need the GIL.
  ~BoundSession() {
    if (Py_IsInitialized() == 0) {
      std::ignore = owner.release();  // They would never get it.
    } else if (is_in_py_func()) {
      std::thread([doomed = std::move(owner)] {}).detach();  // The collector may be running on one of them.
    } else {
      const ReleasedGil gil;
      session.close();
    }
  }

  // Whether this is the step at which to warn of a program that adds ops in its loop.
  bool notes_growth() {
    const int size = graph.size();
    return std::exchange(graph_size, size) < size && ++growing_steps == kGrowingStepsBeforeWarning;
  }

  const Graph& graph;
  std::unique_ptr<Session> owner;
  Session& session;
  int graph_size = 0;
  int growing_steps = 0;
};

// Makes a structure that contains itself a RecursionError.
class RecursionGuard {
 public:
  RecursionGuard() {
    if (Py_EnterRecursiveCall(" in the fetches or feeds") != 0) throw nb::python_error();
  }
  ~RecursionGuard() { Py_LeaveRecursiveCall(); }
  RecursionGuard(const RecursionGuard&) = delete;
  RecursionGuard& operator=(const RecursionGuard&) = delete;
};

// One call of Session.run.
class Call {
 public:
  Call(BoundSession& bound, nb::handle client) : bound_(bound), client_(client) {}

  void add_fetch(nb::handle fetch) {
    if (const Output* output = own_output(fetch)) {
      signature_.fetches.push_back(*output);
      layout_.push_back({Part::kTensor});
    } else if (PyList_CheckExact(fetch.ptr()) || PyTuple_CheckExact(fetch.ptr())) {
      add_container(PyList_CheckExact(fetch.ptr()) ? Part::kList : Part::kTuple, fetch, {});
    } else if (PyDict_CheckExact(fetch.ptr())) {
      const auto dict = nb::borrow<nb::dict>(fetch);
      add_container(Part::kDict, dict.values(), dict.keys());
    } else if (Node* node = own_node(fetch)) {
      signature_.targets.push_back(node);
      layout_.push_back({Part::kOperation});
    } else {
      const RecursionGuard guard;
      const nb::object expansion = client_.attr("_expand_fetch")(fetch);
      const nb::object rebuild = expansion[1];
      if (!rebuild.is_none()) layout_.push_back({Part::kRebuilt, 1, rebuild});
      add_fetch(expansion[0]);
    }
  }

  void add_feeds(nb::handle feed_dict) {
    if (feed_dict.is_none()) return;
    const auto dict = PyDict_Check(feed_dict.ptr()) ? nb::borrow<nb::dict>(feed_dict)
                                                    : nb::cast<nb::dict>(nb::handle(&PyDict_Type)(feed_dict));
    signature_.feeds.reserve(dict.size());
    for (const auto [key, value] : dict) add_feed(nb::borrow(key), nb::borrow(value));
  }

  nb::object run(std::chrono::milliseconds timeout, std::vector<TraceEvent>* trace) {
    try {
      ReleasedGil gil;
      const RunOptions options{
          .timeout = timeout, .is_interrupted = [this, &gil] { return poll(gil); }, .trace = trace};
      results_ = bound_.session.run(*bound_.session.prepare(signature_, options), feeds_, options);
    } catch (...) {
      if (PyErr_Occurred() == nullptr) throw current_error();
    }
    if (PyErr_Occurred() != nullptr) throw nb::python_error();  // A signal handler's, such as KeyboardInterrupt.
    return next_result();
  }

 private:
  // The structure of the fetches, in prefix order.
  struct Part {
    enum Kind : uint8_t { kTensor, kOperation, kList, kTuple, kDict, kRebuilt };

    Kind kind;
    Py_ssize_t children = 0;
    nb::object detail;  // A dict's keys, or the function that rebuilds.
  };

  bool poll(ReleasedGil& gil) {
    if (++polls_ == kPollsInLongStep) {
      gil.call([&] {
        std::vector<int> needed;
        for (const Node* target : signature_.targets) needed.push_back(target->id());
        for (const Output& fetch : signature_.fetches) needed.push_back(fetch.node->id());
        client_.attr("_on_long_step")(needed, signature_.feeds);
      });
    }
    return gil.is_interrupted();
  }

  // The output that `object` is, if it is a tensor of this graph.
  const Output* own_output(nb::handle object) const {
    static auto* const output_type = reinterpret_cast<PyTypeObject*>(nb::type<Output>().ptr());
    if (PyObject_TypeCheck(object.ptr(), output_type) == 0 || !nb::inst_ready(object)) return nullptr;
    const Output* output = nb::inst_ptr<Output>(object);
    return &output->graph() == &bound_.graph ? output : nullptr;
  }

  // The node that `object` is, if it is an operation of this graph.
  Node* own_node(nb::handle object) const {
    static PyObject* const attribute = PyUnicode_InternFromString("_node");
    Node* node = nullptr;
    const bool is_node = nb::try_cast(nb::getattr(object, attribute, nb::none()), node) && node != nullptr;
    return is_node && &node->graph() == &bound_.graph ? node : nullptr;
  }

  void add_container(Part::Kind kind, nb::handle items, nb::object detail) {
    const RecursionGuard guard;
    const size_t position = layout_.size();
    layout_.push_back({kind, 0, std::move(detail)});
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(items.ptr()); ++i) {
      add_fetch(nb::borrow(PySequence_Fast_GET_ITEM(items.ptr(), i)));
      ++layout_[position].children;
    }
  }

  void add_feed(nb::handle key, nb::handle value) {
    const Output* output = own_output(key);
    if (output == nullptr) {
      const RecursionGuard guard;
      may_repeat_feeds_ = true;
      for (nb::handle pair : client_.attr("_expand_feed")(key, value)) add_feed(pair[0], pair[1]);
      return;
    }
    Tensor tensor = ready_feed(value, output->dtype());
    if (!tensor || !output->shape().admits(tensor.dims())) {
      const nb::object array = client_.attr("_convert_feed")(key, value);
      tensor = ready_feed(array, output->dtype());
      if (!tensor) tensor = copy_array(array);
    }
    const auto earlier = may_repeat_feeds_ ? std::ranges::find(signature_.feeds, *output) : signature_.feeds.end();
    if (earlier == signature_.feeds.end()) {
      signature_.feeds.push_back(*output);
      feeds_.push_back(std::move(tensor));
    } else {
      feeds_[earlier - signature_.feeds.begin()] = std::move(tensor);
    }
  }

  // A feed that needs no conversion, or no tensor.
  Tensor ready_feed(nb::handle value, DType dtype) {
    if (PyFloat_CheckExact(value.ptr()) && kFloatTypes.contains(dtype)) {
      return Tensor::filled(dtype, {}, PyFloat_AS_DOUBLE(value.ptr()));
    }
    Tensor tensor = borrow_array(value, dtype);
    if (tensor) lenders_.push_back(nb::borrow(value));
    return tensor;
  }

  nb::object next_result() {
    const Part& part = layout_[next_part_++];
    if (part.kind == Part::kTensor) return to_numpy(std::move(results_[next_tensor_++]));
    if (part.kind == Part::kOperation) return nb::none();
    if (part.kind == Part::kRebuilt) return part.detail(next_result());
    if (part.kind == Part::kDict) {
      nb::dict dict;
      for (nb::handle key : part.detail) dict[key] = next_result();
      return dict;
    }
    nb::list items;
    for (Py_ssize_t i = 0; i < part.children; ++i) items.append(next_result());
    return part.kind == Part::kList ? nb::object(std::move(items)) : nb::tuple(items);
  }

  BoundSession& bound_;
  nb::handle client_;
  Signature signature_;
  SmallVector<Part> layout_;
  SmallVector<Tensor> feeds_;
  SmallVector<nb::object> lenders_;  // Another thread may empty the feed dict while the step runs.
  bool may_repeat_feeds_ = false;    // Once a name or a tuple has been a key, two keys may mean one tensor.
  std::vector<Tensor> results_;
  int64_t polls_ = 0;
  size_t next_part_ = 0;
  size_t next_tensor_ = 0;
};

// `trace` is None, or a list that gains (node, device, begin, end) for each event, in microseconds since the epoch.
nb::object run(BoundSession& bound, nb::handle client, nb::handle fetches, nb::handle feed_dict, int64_t timeout_ms,
               nb::handle trace) {
  Call call(bound, client);
  call.add_fetch(fetches);
  call.add_feeds(feed_dict);
  std::vector<TraceEvent> events;
  const int64_t plans = counters().plans;
  nb::object results = call.run(std::chrono::milliseconds(timeout_ms), trace.is_none() ? nullptr : &events);
  // A warm step does not ask, since that takes the graph's lock.
  if (counters().plans != plans && bound.notes_growth()) client.attr("_on_growing_graph")(bound.growing_steps);
  const auto microseconds = [](auto time) { return time.time_since_epoch() / std::chrono::microseconds(1); };
  for (const auto& [node, device, begin, end] : events) {
    trace.attr("append")(nb::make_tuple(node->name(), device, microseconds(begin), microseconds(end)));
  }
  return results;
}

}  // namespace

Session& session_of(nb::handle core) { return nb::cast<BoundSession&>(core).session; }

void bind_session(nb::module_& module) {
  nb::class_<GpuOptions>(module, "GpuOptions")
      .def_rw("most_devices", &GpuOptions::most_devices)
      .def_rw("visible_device_list", &GpuOptions::visible_device_list)
      .def_rw("memory_fraction", &GpuOptions::memory_fraction)
      .def_rw("allows_tf32", &GpuOptions::allows_tf32);
  nb::class_<SessionOptions>(module, "SessionOptions")
      .def(nb::init<>())
      .def_rw("cpu_devices", &SessionOptions::cpu_devices)
      .def_rw("allow_soft_placement", &SessionOptions::allow_soft_placement)
      .def_prop_rw(
          "timeout_ms", [](const SessionOptions& options) { return options.timeout.count(); },
          [](SessionOptions& options, int64_t count) { options.timeout = std::chrono::milliseconds(count); })
      .def_rw("mixes_precision", &SessionOptions::mixes_precision)
      .def_rw("gpus", &SessionOptions::gpus)
      .def_rw("logs_placement", &SessionOptions::logs_placement)
      .def_rw("target", &SessionOptions::target)
      .def_rw("device_filters", &SessionOptions::device_filters)
      .def_rw("isolates_state", &SessionOptions::isolates_state);
  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_prop_ro("name", [](const DeviceInfo& device) { return to_string(device.name); })
      .def_ro("memory_bytes", &DeviceInfo::memory_bytes)
      .def_ro("ordinal", &DeviceInfo::ordinal)
      .def_ro("model", &DeviceInfo::model)
      .def_ro("capability", &DeviceInfo::capability);
  module.def("list_devices", list_devices);

  nb::class_<BoundSession>(module, "Session")
      .def(nb::init<const std::shared_ptr<Graph>&, const SessionOptions&>())
      .def("run", run, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none(),
           nb::sig("def run(self, client: object, fetches: object, feeds: object, timeout_ms: int, trace: object, /) "
                   "-> typing.Any"))
      .def("devices",
           [](BoundSession& bound) {
             return interruptibly([&](const RunOptions& options) { return bound.session.describe_devices(options); });
           })
      .def("close", [](BoundSession& bound) { bound.session.close(); }, nb::call_guard<ReleasedGil>());
}

}  // namespace tensormill::python
