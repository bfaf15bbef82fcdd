// A collective is two ops, so that the step can go on computing between them. runtime/collective_order.cc knows the
// first by name.
#include <utility>

#include "collectives/group.h"
#include "ops/queue/meeting_point.h"
#include "ops/queue/shared_objects.h"

namespace tensormill::collectives {
namespace {

using ops::handle_tensor;
using ops::object_in;

struct Transfer final : ops::MeetingPoint {
  Tensor result;
  std::optional<Error> error;
  std::optional<Cancellation::Token> watch;
};

Collective::Kind kind_of(const OpContext& op) {
  const auto& kind = op.attr<std::string>("kind");
  if (kind == "SUM") return Collective::Kind::kSum;
  return kind == "GATHER" ? Collective::Kind::kGather : Collective::Kind::kBroadcast;
}

Shape check_start(const Inference& op) {
  const int64_t size = std::ssize(op.attr<std::vector<std::string>>("addresses"));
  for (const char* name : {"rank", "root"}) {
    const int64_t rank = op.attr<int64_t>(name);
    if (rank < 0 || rank >= size) throw invalid_argument("The {} is {}, but there are {} workers", name, rank, size);
  }
  if (!(op.attr<float>("timeout") > 0)) throw invalid_argument("The timeout must be positive");
  const DType dtype = op.attr<DType>("T");
  if (kind_of(op) == Collective::Kind::kSum && !kSummableTypes.contains(dtype))
    throw invalid_argument("Cannot sum {} over workers", to_string(dtype));
  if (kind_of(op) == Collective::Kind::kGather) op.input(0).with_rank_at_least(1);
  return Shape::scalar();
}

std::shared_ptr<Group> group_of(KernelContext& op) {
  const auto& addresses = op.attr<std::vector<std::string>>("addresses");
  const int rank = static_cast<int>(op.attr<int64_t>("rank"));
  auto group = std::static_pointer_cast<Group>(op.resource("collectives:" + addresses[rank], [&] {
    const std::chrono::duration<double> patience(op.attr<float>("timeout"));
    return std::make_shared<Group>(Membership{addresses, rank, op.attr<std::string>("key_file"), patience});
  }));
  if (group->members().addresses != addresses)
    throw failed_precondition("{} belongs to another group of workers in this session", addresses[rank]);
  return group;
}

Tensor start(KernelContext& op) {
  const std::shared_ptr<Group> group = group_of(op);
  const auto transfer = std::make_shared<Transfer>();
  // The others may apply a result that this step never does, so they must hear of its failure.
  const auto abandon = [weak = std::weak_ptr(group)] {
    if (const std::shared_ptr<Group> alive = weak.lock())
      alive->fail(Error(Code::kAborted, "A step failed during an all-reduce. The workers need new sessions"));
  };
  transfer->watch = op.cancellation().subscribe(abandon);
  if (!transfer->watch) abandon();

  const Tensor& input = op.input(0);
  const Collective::Kind kind = kind_of(op);
  Tensor tensor = kind == Collective::Kind::kGather || input.is_sole_owner() ? input.owned() : input.clone();
  group->start({kind, op.node().name(), static_cast<int>(op.attr<int64_t>("root")), std::move(tensor)},
               [transfer](Tensor result, std::optional<Error> error) {
                 transfer->change([&] {
                   transfer->result = std::move(result);
                   transfer->error = std::move(error);
                 });
               });
  return handle_tensor(transfer);
}

void finish(KernelContext& op, Completion complete) {
  Transfer& transfer = *object_in<Transfer>(op.input(0), "a collective");
  transfer.wait(op, std::move(complete), [&]() -> ops::Outcome {
    if (transfer.error) throw *transfer.error;
    if (!transfer.result) return {};
    if (transfer.watch) op.cancellation().unsubscribe(*transfer.watch);
    return std::exchange(transfer.result, {});
  });
}

void define_ops(OpRegistry& registry) {
  registry.op("_CollectiveStart")
      .input("input: T")
      .output("handle: resource")
      .attr("T", kPlainTypes)
      .attr("kind: {SUM, GATHER, BROADCAST}")
      .attr("root: int", 0)
      .attr("addresses: list(string)")
      .attr("rank: int")
      .attr("key_file: string")
      .attr("timeout: float")
      .stateful()
      .shape(check_start)
      .kernel(start);
  registry.op("_CollectiveFinish")
      .input("handle: resource")
      .output("output: T")
      .attr("T", kPlainTypes)
      .stateful()
      .shape([](const Inference& /*op*/) { return Shape(); })
      .blocking_kernel(finish);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::collectives
