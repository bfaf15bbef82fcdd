// Gives a task to each computation that leaves its own open. In the order of the step, each piece of such work goes
// where a simulation has it end first. The outcome stands only if it clearly beats leaving everything at home, in the
// session's task.
//
// The only candidates are the tasks that the step uses anyway, since any other may be busy, or absent. A parameter
// server serves other sessions too, so it takes only what spares it a larger transfer.
#include <algorithm>
#include <map>
#include <tuple>

#include "graph/colocation.h"
#include "graph/op_library.h"
#include "runtime/cluster.h"
#include "runtime/planner.h"
#include "runtime/simulation.h"

namespace tensormill {
namespace {

constexpr int kHome = 0;  // The session's task, and its host among the processors.

// The rates are nominal, so a gain within their error is none.
constexpr double kLeastGainShare = 0.2;
constexpr double kLeastGainSeconds = 2 * kLatencySeconds;

// The tasks of a step, and their processors, by number.
class Sites {
 public:
  Sites(const StepGraph& graph, const Environment& environment) : environment_(environment) {
    meet(environment.host());
    for (const Vertex& vertex : graph.vertices) {
      if (!vertex.is_given()) meet(*vertex.device);
      for (const Vertex::Input& input : vertex.inputs) {
        if (input.source.variable != nullptr) note_variable(*input.source.variable);
      }
    }
    for (const StepGraph::Fetch& fetch : graph.fetches) {
      if (fetch.source.variable != nullptr) note_variable(*fetch.source.variable);
    }
  }

  int task_count() const { return static_cast<int>(tasks_.size()); }
  const DeviceName& name_of(int task) const { return tasks_[task].name; }
  bool is_server(int task) const { return tasks_[task].is_server; }
  const std::vector<Processor>& processors() const { return processors_; }
  int processor_of(const Device& device) const { return numbers_.at(&device); }
  int task_at(int processor) const { return processors_[processor].task; }

  // The task's device of the same type and index, on which results are the same. Null if it has none.
  Device* counterpart(const Device& device, int task) const {
    const Devices& devices = *tasks_[task].devices;
    const bool is_gpu = device.memory() != nullptr;
    const int index = device.name().index.value_or(0);
    if (index >= (is_gpu ? devices.gpu_count() : devices.cpu_count)) return nullptr;
    return devices[(is_gpu ? devices.cpu_count : 0) + index].get();
  }

 private:
  struct Site {
    DeviceName name;
    const Devices* devices;
    bool is_server;
  };

  void meet(const Device& device) {
    if (numbers_.contains(&device)) return;
    const int task = task_count();
    const Devices& devices = environment_.devices_beside(device);
    tasks_.push_back({task_of(device), &devices, task != kHome && device.name().job == "ps"});
    const std::vector<DeviceInfo> facts = environment_.cluster->describe(task_of(device));
    for (int i = 0; i < std::ssize(devices); ++i) {
      if (i == 0 || i >= devices.cpu_count) processors_.push_back({task, static_cast<double>(facts[i].memory_bytes)});
      numbers_[devices[i].get()] = static_cast<int>(processors_.size()) - 1;
    }
  }

  void note_variable(const Variable& variable) {
    meet(variable.device());
    Site& site = tasks_[task_at(processor_of(variable.device()))];
    site.is_server |= site.name.job != name_of(kHome).job;
  }

  const Environment& environment_;
  std::vector<Site> tasks_;
  std::vector<Processor> processors_;
  absl::flat_hash_map<const Device*, int> numbers_;
};

// Whether a vertex could run on another task of the step, and which its device allows.
class Freedom {
 public:
  Freedom(const Sites& sites, const Device& host) : sites_(sites), host_(host) {}

  // By task. Null if it must stay.
  const std::vector<bool>* choices_of(const Vertex& vertex) {
    // What has no lowering may read the files of its machine, or call into its process.
    if (!is_pure(vertex) || !vertex.node->op().lowering() || !are_in_one_task(*vertex.device, host_)) return nullptr;
    const Node& node = *vertex.node;
    const auto [entry, is_new] = choices_.try_emplace(node.device());
    if (is_new) {
      const DeviceName wanted = task_of(DeviceName::parse(node.device()));
      for (int task = 0; task < sites_.task_count(); ++task)
        entry->second.push_back(wanted.matches(sites_.name_of(task)));
      if (std::count(entry->second.begin() + 1, entry->second.end(), true) == 0) entry->second.clear();
    }
    if (entry->second.empty() || !is_portable(node.op())) return nullptr;
    const Node* const leader = colocation_leader(node);
    return leader == nullptr || leader->op().role() == Role::kVariable ? &entry->second : nullptr;
  }

 private:
  bool is_portable(const OpDef& op) {
    const auto [entry, is_new] = portable_.try_emplace(&op);
    if (is_new) entry->second = is_built_in(op) && std::ranges::none_of(op.inputs(), &ArgDef::is_variable);
    return entry->second;
  }

  const Sites& sites_;
  const Device& host_;
  std::map<std::string, std::vector<bool>> choices_;
  absl::flat_hash_map<const OpDef*, bool> portable_;
};

class Placer {
 public:
  Placer(StepGraph& graph, const Sites& sites, std::vector<const std::vector<bool>*> choices,
         const MeasuredShapes& measured)
      : graph_(graph), sites_(sites), choices_(std::move(choices)), costs_(graph, measured) {}

  Placement run() && {
    Placement placement{.lacks_shapes = hold_back_unsized_work()};
    form_pieces();
    locate_values();
    Simulation at_home(costs_, sites_.processors(), pieces_, origins_);
    Simulation spread = at_home;
    std::vector<Device*> devices;
    for (size_t i = 0; i < pieces_.size(); ++i) {
      Device* const own = graph_[pieces_[i].last].device;
      devices.push_back(choices_[pieces_[i].last] != nullptr ? choose(pieces_[i], traits_[i], spread) : own);
      at_home.play(pieces_[i], sites_.processor_of(*own));
      spread.play(pieces_[i], sites_.processor_of(*devices.back()));
    }
    at_home.fetch();
    spread.fetch();
    if (!is_better(spread, at_home)) return placement;
    for (int id = 0; id < graph_.size(); ++id) {
      if (choices_[id] == nullptr || devices[piece_of_[id]] == graph_[id].device) continue;
      graph_[id].device = devices[piece_of_[id]];
      placement.moves.emplace_back(graph_[id].node, graph_[id].device);
    }
    return placement;
  }

 private:
  struct Traits {
    bool has_product = false;
    bool is_colocated = false;  // With a variable.
    double bytes_read = 0;
    double bytes_made = 0;

    bool shrinks() const { return !has_product && 2 * bytes_made < bytes_read; }
  };

  int task_of_vertex(int id) const { return sites_.task_at(sites_.processor_of(*graph_[id].device)); }

  // Work of unknown size stays at home, where it can be measured. A task that has some already gets no more.
  bool hold_back_unsized_work() {
    bool has_any = false;
    for (int task = 0; task < sites_.task_count(); ++task) takes_work_.push_back(!sites_.is_server(task));
    for (int id = 0; id < graph_.size(); ++id) {
      if (costs_.work[id].is_sized || (choices_[id] == nullptr && !is_product(graph_[id]))) continue;
      has_any = true;
      choices_[id] = nullptr;
      takes_work_[task_of_vertex(id)] = false;
    }
    return has_any;
  }

  double bytes_of(const std::vector<int>& values) const {
    double bytes = 0;
    for (const int value : values) bytes += costs_.values[value].bytes;
    return bytes;
  }

  // The vertex with which this one is placed, if it would gain nothing by moving alone: its result is as large as its
  // operands, and dearer to send than to make.
  int partner_of(int id) const {
    const StepCosts::Work& work = costs_.work[id];
    if (choices_[id] == nullptr || work.results.size() != 1) return kNoVertex;
    const StepCosts::Value& result = costs_.values[work.results.front()];
    if (result.is_fetched || result.readers.size() != 1) return kNoVertex;
    const int reader = result.readers.front();
    const bool is_alike = choices_[reader] == choices_[id] && graph_[reader].device == graph_[id].device;
    const bool is_bulky = 4 * result.bytes >= bytes_of(work.reads) && seconds_to_send(result.bytes) >= work.seconds;
    return is_alike && is_bulky ? reader : kNoVertex;
  }

  void form_pieces() {
    std::vector<int> lasts(graph_.size());
    for (int id = graph_.size() - 1; id >= 0; --id) {
      const int partner = partner_of(id);
      lasts[id] = partner != kNoVertex ? lasts[partner] : id;
    }
    piece_of_.assign(graph_.size(), -1);
    for (int id = 0; id < graph_.size(); ++id) {
      if (lasts[id] != id || graph_[id].is_given()) continue;
      piece_of_[id] = static_cast<int>(pieces_.size());
      pieces_.push_back({id});
    }
    traits_.resize(pieces_.size());
    for (int id = 0; id < graph_.size(); ++id) {
      if (graph_[id].is_given()) continue;
      const int number = piece_of_[id] = piece_of_[lasts[id]];
      Piece& piece = pieces_[number];
      piece.seconds += costs_.work[id].seconds;
      for (const int control : graph_[id].controls) piece.follows.push_back(lasts[control]);
      for (const int value : costs_.work[id].reads) {
        const int producer = costs_.values[value].producer;
        if (producer == kNoVertex || lasts[producer] != piece.last) piece.reads.push_back(value);
      }
      traits_[number].has_product |= is_product(graph_[id]);
      traits_[number].is_colocated |= choices_[id] != nullptr && colocation_leader(*graph_[id].node) != nullptr;
    }
    for (size_t i = 0; i < pieces_.size(); ++i) {
      std::vector<int>& reads = pieces_[i].reads;
      std::ranges::sort(reads);
      reads.erase(std::unique(reads.begin(), reads.end()), reads.end());
      traits_[i].bytes_read = bytes_of(reads);
      traits_[i].bytes_made = bytes_of(costs_.work[pieces_[i].last].results);
    }
  }

  void locate_values() {
    for (const StepCosts::Value& value : costs_.values) {
      const bool is_given = value.variable == nullptr && graph_[value.producer].is_given();
      origins_.push_back(value.variable != nullptr ? sites_.processor_of(value.variable->device())
                                                   : (is_given ? kHome : -1));
      Demand& demand = demands_.emplace_back();
      if (value.is_fetched) demand.tasks.push_back(kHome);
      for (const int reader : value.readers) {
        if (choices_[reader] == nullptr) {
          demand.tasks.push_back(task_of_vertex(reader));
        } else if (!traits_[piece_of_[reader]].shrinks()) {
          demand.is_for_workers = true;
        }
      }
      std::ranges::sort(demand.tasks);
      demand.tasks.erase(std::unique(demand.tasks.begin(), demand.tasks.end()), demand.tasks.end());
    }
  }

  // Whether the task has clearly less to do, in sending and computing, if the piece runs there.
  bool relieves(const Piece& piece, const Traits& traits, int task, const Simulation& simulation) const {
    double added = 0;
    double spared = 0;
    for (const int value : piece.reads) {
      if (sites_.task_at(simulation.origin_of(value)) != task) {
        added += costs_.values[value].bytes;
      } else if (!demands_[value].goes_beyond(task)) {
        spared += costs_.values[value].bytes;
      }
    }
    for (const int value : costs_.work[piece.last].results) {
      const bool stays = demands_[value].tasks == Tasks{task} && !demands_[value].is_for_workers;
      (stays ? spared : added) += costs_.values[value].bytes;
    }
    return !traits.has_product && piece.seconds + seconds_to_send(added) + kLatencySeconds < seconds_to_send(spared);
  }

  // The seconds until the piece's results are where they are certainly needed.
  double delivery(const Piece& piece, int task) const {
    double seconds = 0;
    for (const int value : costs_.work[piece.last].results) {
      const Tasks& tasks = demands_[value].tasks;
      const auto trips = std::ssize(tasks) - std::ranges::count(tasks, task);
      if (trips > 0)
        seconds += kLatencySeconds + static_cast<double>(trips) * seconds_to_send(costs_.values[value].bytes);
    }
    return seconds;
  }

  // The tasks that have the piece's operands or need its results; or all, if it is worth a journey or does not fit.
  std::vector<int> candidates(const Piece& piece, bool may_roam, const Simulation& simulation) const {
    std::vector<int> tasks;
    for (int task = 0; may_roam && task < sites_.task_count(); ++task) tasks.push_back(task);
    for (const int value : piece.reads) tasks.push_back(sites_.task_at(simulation.origin_of(value)));
    for (const int value : costs_.work[piece.last].results)
      tasks.insert(tasks.end(), demands_[value].tasks.begin(), demands_[value].tasks.end());
    std::ranges::sort(tasks);
    tasks.erase(std::unique(tasks.begin(), tasks.end()), tasks.end());
    return tasks;
  }

  Device* choose(const Piece& piece, const Traits& traits, const Simulation& simulation) const {
    const auto score = [&](const Device& device, int task) {
      const auto [end, excess] = simulation.forecast(piece, sites_.processor_of(device));
      return std::pair(excess, end + delivery(piece, task) + (task == kHome ? 0 : kLatencySeconds / 2));
    };
    Device* const own = graph_[piece.last].device;
    Device* best = own;
    std::pair<double, double> best_score = score(*own, kHome);
    const bool may_roam = !traits.is_colocated && (piece.seconds > 4 * kLatencySeconds || best_score.first > 0);
    for (const int task : candidates(piece, may_roam, simulation)) {
      Device* const device = sites_.counterpart(*own, task);
      if (task == kHome || device == nullptr || !(*choices_[piece.last])[task]) continue;
      if ((!takes_work_[task] || traits.is_colocated) && !relieves(piece, traits, task, simulation)) continue;
      if (const auto other = score(*device, task); other < best_score)
        std::tie(best, best_score) = std::pair(device, other);
    }
    return best;
  }

  bool is_better(const Simulation& spread, const Simulation& at_home) const {
    for (int i = 0; i < std::ssize(sites_.processors()); ++i) {
      const bool is_busier = spread.busy_seconds(i) > at_home.busy_seconds(i) + kLatencySeconds;
      if (is_busier && sites_.is_server(sites_.task_at(i))) return false;
    }
    if (spread.excess() != at_home.excess()) return spread.excess() < at_home.excess();
    return at_home.end() - spread.end() > std::max(kLeastGainSeconds, kLeastGainShare * at_home.end());
  }

  using Tasks = absl::InlinedVector<int, 2>;

  // Where a value must go, wherever the free work runs.
  struct Demand {
    Tasks tasks;
    bool is_for_workers = false;  // Some of that work is more than a server would take.

    bool goes_beyond(int task) const { return is_for_workers || !(tasks.empty() || tasks == Tasks{task}); }
  };

  StepGraph& graph_;
  const Sites& sites_;
  std::vector<const std::vector<bool>*> choices_;  // For each vertex, as Freedom gives them.
  StepCosts costs_;
  std::vector<bool> takes_work_;  // For each task.
  std::vector<Piece> pieces_;
  std::vector<Traits> traits_;  // For each piece.
  std::vector<int> piece_of_;   // For each vertex.
  std::vector<int> origins_;    // For each value.
  std::vector<Demand> demands_;
};

}  // namespace

Placement place_by_cost(StepGraph& graph, const Environment& environment) {
  const Sites sites(graph, environment);
  Freedom freedom(sites, environment.host());
  std::vector<const std::vector<bool>*> choices;
  choices.reserve(graph.size());
  for (const Vertex& vertex : graph.vertices) choices.push_back(freedom.choices_of(vertex));
  if (std::ranges::count(choices, nullptr) == graph.size()) return {};
  return Placer(graph, sites, std::move(choices), environment.measured_shapes).run();
}

}  // namespace tensormill
