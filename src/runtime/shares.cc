// A plan is made for the whole cluster and cut afterwards, along the edges between its tasks. So regions are as large
// as they would be in one process, and the parties cannot deadlock, since together they run one graph without cycles.
#include <algorithm>
#include <deque>
#include <numeric>

#include "runtime/cluster.h"
#include "runtime/planner.h"

namespace tensormill {
namespace {

using Kind = Vertex::Kind;

class Splitter {
 public:
  Splitter(Plan whole, Environment& environment) : whole_(std::move(whole)), environment_(environment) {}

  Plan run() && {
    offer_feeds();
    producers_.assign(whole_.use_counts.size(), kNoTask);
    places_.resize(whole_.tasks.size());
    parties_.emplace_back(task_of(environment_.host()));
    for (int slot = 0; slot < std::ssize(whole_.feeds); ++slot) local_slot(0, slot);
    // What only sends goes first, so that the other parties start early.
    std::vector<int> order(whole_.tasks.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int task) { return std::pair(whole_.tasks[task].kind != Kind::kSend, task); });
    for (const int task : order) deal(task);
    for (const int task : order) connect(task);
    return gather();
  }

 private:
  struct Party {
    explicit Party(DeviceName name) : name(std::move(name)) {}

    DeviceName name;
    Plan plan;
    absl::flat_hash_map<int, int> slots;                      // By their numbers in the whole.
    absl::flat_hash_map<int, std::pair<int, int>> stand_ins;  // For each task elsewhere: its kRecv, and which Send.
  };

  struct Place {
    int party;
    int task;
  };

  // Gives each feed that another party reads a task, which can send it.
  void offer_feeds() {
    absl::flat_hash_map<int, Task> offers;
    for (int id = 0; id < std::ssize(whole_.tasks); ++id) {
      if (are_in_one_task(*whole_.tasks[id].device, environment_.host())) continue;
      for (Operand& input : whole_.tasks[id].inputs) {
        if (input.slot < 0 || input.slot >= std::ssize(whole_.feeds)) continue;
        Task& offer = offers[input.slot];
        if (offer.outputs.empty()) {
          offer = {Kind::kSend, whole_.feeds[input.slot].output.node, &environment_.host(), {{.slot = input.slot}}};
          offer.outputs.push_back(static_cast<int>(whole_.use_counts.size()));
          whole_.use_counts.push_back(0);
        }
        input.slot = offer.outputs.front();
        offer.successors.push_back({id, true});
        ++whole_.predecessor_counts[id];
      }
    }
    for (auto& [slot, offer] : offers) {
      whole_.tasks.push_back(std::move(offer));
      whole_.predecessor_counts.push_back(0);
    }
  }

  void deal(int id) {
    Task& task = whole_.tasks[id];
    const DeviceName name = task_of(*task.device);
    const int party = static_cast<int>(std::ranges::find(parties_, name, &Party::name) - parties_.begin());
    if (party == std::ssize(parties_)) parties_.emplace_back(name);
    for (const int slot : task.outputs) producers_[slot] = id;
    task.is_hoisted = false;  // A share forgets everything between iterations.
    successors_[id] = std::exchange(task.successors, {});
    places_[id] = {party, add_task(party, std::move(task), whole_.predecessor_counts[id])};
  }

  int add_task(int party, Task task, int predecessors) {
    Plan& plan = parties_[party].plan;
    plan.tasks.push_back(std::move(task));
    plan.predecessor_counts.push_back(predecessors);
    return static_cast<int>(plan.tasks.size()) - 1;
  }

  Task& task_at(Place place) { return parties_[place.party].plan.tasks[place.task]; }

  // Any call that renumbers may add tasks, so no reference to one is held across it.
  void connect(int id) {
    const Place place = places_[id];
    std::vector<Operand> inputs = std::move(task_at(place).inputs);
    std::vector<int> outputs = std::move(task_at(place).outputs);
    std::vector<int> gates = std::move(task_at(place).merge_gates);
    for (Operand& input : inputs) use(place.party, input);
    for (int& slot : outputs) slot = local_slot(place.party, slot);
    for (int& gate : gates) gate = local_task(place.party, gate);
    task_at(place).inputs = std::move(inputs);
    task_at(place).outputs = std::move(outputs);
    task_at(place).merge_gates = std::move(gates);
    require_own_variables(task_at(place));
    for (const auto [successor, dies_too] : successors_[id]) {
      const Place next = places_[successor];
      const int sender = local_task(next.party, id);
      task_at({next.party, sender}).successors.push_back({next.task, dies_too});
      if (next.party == place.party && task_at(place).is_loan()) task_at(next).follows_loan = true;
    }
  }

  static void require_own_variables(const Task& task) {
    for (size_t i = 0; task.kind != Kind::kLoop && i < task.inputs.size(); ++i) {
      const Variable* const variable = task.inputs[i].variable;
      if (variable == nullptr || are_in_one_task(variable->device(), *task.device)) continue;
      throw invalid_argument("Cannot colocate the variable {}, on {}, with those that are updated with it, on {}",
                             variable->name(), to_string(variable->device().name()), to_string(task.device->name()));
    }
  }

  void use(int party, Operand& operand) {
    if (operand.slot < 0) return;
    operand.slot = local_slot(party, operand.slot);
    ++parties_[party].plan.use_counts[operand.slot];
  }

  // The task itself, or the kRecv that stands for it in this party.
  int local_task(int party, int id) {
    const Place origin = places_[id];
    if (origin.party == party) return origin.task;
    const auto [entry, is_new] = parties_[party].stand_ins.try_emplace(id);
    if (is_new) {
      const int recv = add_task(party, {.kind = Kind::kRecv}, 1);
      entry->second = {recv, static_cast<int>(task_at(origin).sends.size())};
      task_at(origin).sends.push_back({party, recv});
    }
    return entry->second.first;
  }

  int local_slot(int party, int slot) {
    Party& own = parties_[party];
    const auto [entry, is_new] = own.slots.try_emplace(slot, static_cast<int>(own.slots.size()));
    const int local = entry->second;
    if (!is_new) return local;
    own.plan.use_counts.push_back(0);
    if (!whole_.readers.empty() && party == 0) {
      own.plan.readers.push_back(slot < std::ssize(whole_.readers) ? whole_.readers[slot] : Readers());
    }
    const int producer = producers_[slot];
    if (producer == kNoTask || places_[producer].party == party) return local;

    const int recv = local_task(party, producer);
    own.plan.tasks[recv].outputs.push_back(local);
    Operand sent{.slot = slot};
    use(places_[producer].party, sent);
    task_at(places_[producer]).sends[own.stand_ins.at(producer).second].slots.push_back(sent.slot);
    return local;
  }

  Plan gather() {
    for (Plan::Fetch& fetch : whole_.fetches) {
      use(0, fetch.operand);
      if (fetch.gate != kNoTask) fetch.gate = local_task(0, fetch.gate);
    }
    Plan& plan = parties_.front().plan;
    for (size_t party = 1; party < parties_.size(); ++party) {
      const int end = add_task(0, {.kind = Kind::kRecv}, 1);
      plan.shares.push_back({parties_[party].name, std::move(parties_[party].plan), end});
    }
    plan.environment = &environment_;
    plan.feeds = std::move(whole_.feeds);
    plan.fetches = std::move(whole_.fetches);
    plan.writes = std::move(whole_.writes);
    plan.may_block = whole_.may_block;
    plan.placement = std::move(whole_.placement);
    plan.revision = std::move(whole_.revision);
    plan.enrolment = environment_.cluster->enrol(plan);
    return std::move(plan);
  }

  Plan whole_;
  Environment& environment_;
  std::deque<Party> parties_;
  std::vector<int> producers_;  // For each slot.
  std::vector<Place> places_;   // For each task.
  absl::flat_hash_map<int, std::vector<Task::Successor>> successors_;
};

}  // namespace

bool runs_within(const Plan& plan, const Device& device) {
  return std::ranges::all_of(plan.tasks, [&](const Task& task) { return are_in_one_task(*task.device, device); });
}

Plan split_into_shares(Plan whole, Environment& environment) {
  if (!environment.cluster || runs_within(whole, environment.host())) return whole;
  return Splitter(std::move(whole), environment).run();
}

}  // namespace tensormill
