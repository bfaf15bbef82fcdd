#include "devices/cpu/routines.h"

#include <absl/container/flat_hash_map.h>

#include <utility>

#include "compiler/mixed_precision.h"

namespace tensormill::cpu {
namespace {

ir::Call* product_in(ir::Schedule::Step& step) {
  auto* call = std::get_if<ir::Call>(&step);
  return call != nullptr && call->instruction.opcode != ir::Opcode::kCheck ? call : nullptr;
}

// The second operand, and which way round the product reads it.
std::pair<int, bool> weights_of(const ir::Call& call) {
  const auto* dot = std::get_if<ir::Dot>(&call.instruction.detail);
  return {call.operands[1],
          dot != nullptr ? dot->transpose_b
                         : std::get<ir::Convolution>(call.instruction.detail).pass != ir::Convolution::Pass::kForward};
}

std::unique_ptr<const Contraction> prepare(const ir::Instruction& instruction, const Usage& usage) {
  const auto* dot = std::get_if<ir::Dot>(&instruction.detail);
  return dot != nullptr ? prepare(*dot, instruction.dtype, usage)
                        : prepare(std::get<ir::Convolution>(instruction.detail), instruction.dtype, usage);
}

class Chooser {
 public:
  Chooser(ir::Schedule& schedule, std::span<const ir::Revision* const> revisions, WeightCache& cache)
      : schedule_(schedule), revisions_(revisions), cache_(cache) {}

  std::vector<Routine> run() && {
    std::vector<ir::Schedule::Step> steps = std::exchange(schedule_.steps, {});
    for (ir::Schedule::Step& step : steps) {
      if (const ir::Call* call = product_in(step)) ++readers_[weights_of(*call)];
    }
    for (ir::Schedule::Step& step : steps) {
      if (ir::Call* call = product_in(step)) choose_alone(*call);
      if (auto* band = std::get_if<ir::Band>(&step)) choose_within(*band);
      schedule_.steps.push_back(std::move(step));
    }
    return std::move(routines_);
  }

 private:
  void choose_alone(ir::Call& call) {
    const int weights = call.operands[1];
    const bool is_reused = steady(weights) || readers_.at(weights_of(call)) > 1;
    const bool is_computed = schedule_.buffers[call.operands[0]].kind == ir::Buffer::Kind::kTemporary;
    call.operands[1] =
        choose(schedule_, call, weights, {.reuses_weights = is_reused, .is_fresh = {is_computed, !steady(weights)}});
  }

  void choose_within(ir::Band& band) {
    for (ir::Schedule& body : band.bodies) {
      for (ir::Schedule::Step& step : body.steps) {
        ir::Call* const call = product_in(step);
        if (call == nullptr) continue;
        const ir::Buffer& second = body.buffers[call->operands[1]];
        const bool is_whole = second.kind == ir::Buffer::Kind::kInput && band.links[second.index].unit_stride == 0;
        const int weights = is_whole ? band.links[second.index].buffer : ir::Access::kNoBuffer;
        const bool is_reused = is_whole && (band.slices > 1 || steady(weights));
        const Usage usage{.threads = 1,
                          .reuses_weights = is_reused,
                          .slices = band.slices,
                          .starts_at_given_row = call->operands.size() > 2};
        if (const int arranged = choose(body, *call, weights, usage); arranged != weights) {
          call->operands[1] = add_link_buffer(body, schedule_.buffers[arranged], static_cast<int>(band.links.size()));
          band.links.push_back({arranged});
        }
      }
    }
  }

  // Gives the outermost schedule's buffer that the call must read in place of `weights`.
  int choose(ir::Schedule& owner, ir::Call& call, int weights, const Usage& usage) {
    std::shared_ptr<const Contraction> contraction = contraction_for(call.instruction, weights, usage);
    if (contraction->arrangement().bytes > 0) weights = arranged(weights, call.instruction, contraction);
    if (const auto bytes = static_cast<int64_t>(contraction->scratch_bytes()); bytes > 0) {
      call.operands.push_back(owner.add({.dtype = DType::kUInt8, .size = bytes, .origin = call.instruction.origin}));
    }
    call.routine = add({std::move(contraction)});
    return weights;
  }

  std::unique_ptr<const Contraction> contraction_for(const ir::Instruction& product, int weights, Usage usage) const {
    if (!rounds_its_weights(product)) return prepare(product, usage);
    usage.has_bfloat16_weights = true;
    return with_rounding(prepare(product, usage), {schedule_.buffers[weights].dtype, schedule_.buffers[weights].size});
  }

  int arranged(int weights, const ir::Instruction& product, const std::shared_ptr<const Contraction>& contraction) {
    const Arrangement& arrangement = contraction->arrangement();
    const auto [buffer, is_new] = arranged_.try_emplace({weights, arrangement.form});
    if (!is_new) return buffer->second;

    const SteadyWeights source = steady(weights);
    const DType dtype = schedule_.buffers[weights].dtype;
    std::shared_ptr<ArrangedWeights> kept = source ? cache_.find(source, dtype, arrangement) : nullptr;
    buffer->second = schedule_.add({.kind = kept ? ir::Buffer::Kind::kConstant : ir::Buffer::Kind::kTemporary,
                                    .dtype = DType::kUInt8,
                                    .size = static_cast<int64_t>(arrangement.bytes),
                                    .constant = kept ? kept->memory() : Tensor(),
                                    .origin = product.origin});
    schedule_.steps.emplace_back(
        ir::Call{product, {weights}, buffer->second, add({contraction, true, std::move(kept)})});
    return buffer->second;
  }

  SteadyWeights steady(int weights) const {
    const ir::Buffer& buffer = schedule_.buffers[weights];
    return {buffer.constant, buffer.kind == ir::Buffer::Kind::kInput ? revisions_[buffer.index] : nullptr};
  }

  int add(Routine routine) {
    routines_.push_back(std::move(routine));
    return static_cast<int>(routines_.size() - 1);
  }

  ir::Schedule& schedule_;
  std::span<const ir::Revision* const> revisions_;
  WeightCache& cache_;
  std::vector<Routine> routines_;
  absl::flat_hash_map<std::pair<int, bool>, int> readers_;
  absl::flat_hash_map<std::pair<int, Dims>, int> arranged_;
};

}  // namespace

std::vector<Routine> choose_routines(ir::Schedule& schedule, std::span<const ir::Revision* const> revisions,
                                     WeightCache& cache) {
  return Chooser(schedule, revisions, cache).run();
}

}  // namespace tensormill::cpu
