// A thread takes every so many of its block's places. For each, if the phase has terms:
//   1. the values that are the same for all the terms;
//   2. a loop over the thread's share of the terms, with a running total for each reduction;
//   3. the totals of its team, folded in halves through the block's shared memory, and so in a fixed order;
//   4. the stores of those totals, by the first of the team.
#include "compiler/codegen/grid_nest.h"

#include <algorithm>

#include "compiler/codegen/grid_thread.h"

namespace tensormill::codegen {
namespace {

using ir::AccessMode;
using ir::Fn;
using ir::GridKernel;
using ir::Statement;
using llvm::Value;
using Kind = Statement::Kind;

class PhaseEmitter {
 public:
  PhaseEmitter(const GridKernel::Phase& phase, Builder& builder, GridThread& gpu)
      : phase_(phase),
        body_(phase.body),
        b_(builder),
        gpu_(gpu),
        index_(builder.getIntNTy(phase.is_wide ? 64 : 32)),
        lines_(body_.size()) {
    classify();
  }

  void emit() {
    Value* span = header(GridKernel::kSpan);
    Value* first = b_.CreateMul(b_.CreateZExt(gpu_.block(), index_), span);
    Value* end = lesser(b_.CreateAdd(first, span), header(GridKernel::kPlaces));
    if (phase_.is_guarded) {
      Value* guard = gpu_.element(phase_.header + GridKernel::kGuard, DType::kBool, number(0));
      end = b_.CreateSelect(gpu_.load(DType::kBool, guard).front(), first, end);
    }
    if (phase_.term_rank > 0) return emit_teams(first, end);
    loop(b_.CreateAdd(first, b_.CreateZExt(gpu_.thread(), index_)), end, number(ir::kBlockThreads), {},
         [&](Value* place, Values&) { emit_stores(at_place(place)); });
  }

 private:
  // What is known about one statement.
  struct Line {
    const GridKernel::Use* use = nullptr;
    int lane_bits = 0;  // Lanes that differ only in other bits have one value.
    bool varies_in_terms = false;
  };

  // One iteration.
  struct Point {
    Values positions;            // For each route.
    std::vector<Values> values;  // For each statement and lane.
    Value* part = nullptr;
  };

  int bits_of(int loop) const { return (phase_.lanes[loop] - 1) * digit_values_[loop]; }
  Value* value_at(const Point& point, int id, int lane) const { return point.values[id][lane & lines_[id].lane_bits]; }

  void classify() {
    digit_values_.resize(phase_.lanes.size());
    for (int loop = static_cast<int>(phase_.lanes.size()) - 1; loop >= 0; --loop) {
      digit_values_[loop] = std::exchange(lanes_, lanes_ * phase_.lanes[loop]);
      if (loop >= phase_.place_rank) term_lanes_ = lanes_;
    }
    const GridKernel::Use* use = phase_.uses.data();
    for (size_t id = 0; id < body_.size(); ++id) {
      const Statement& s = body_[id];
      Line& line = lines_[id];
      for (const int16_t operand : {s.operands[0], s.operands[1], s.operands[2], s.offset}) {
        if (operand == Statement::kNone) continue;
        line.lane_bits |= lines_[operand].lane_bits;
        line.varies_in_terms |= lines_[operand].varies_in_terms;
      }
      if (!s.is_access()) continue;
      line.use = use++;
      for (int loop = 0; loop < std::ssize(phase_.lanes); ++loop) {
        if (phase_.routes[line.use->route][loop] == GridKernel::kNoWord) continue;
        line.lane_bits |= bits_of(loop);
        line.varies_in_terms |= loop >= phase_.place_rank;
      }
      if (s.kind == Kind::kStore) (line.use->mode >= AccessMode::kReduce ? reductions_ : stores_).push_back(id);
    }
  }

  // Visits the lanes that have only these bits, in the groups that an access moves as one: the first of each group,
  // how many it has, and how far apart they are.
  void for_each_vector(int id, int bits, llvm::function_ref<void(int first, int count, int step)> visit) const {
    const int loop = lines_[id].use != nullptr ? lines_[id].use->vector_loop : -1;
    if (loop >= 0) bits &= ~bits_of(loop);
    for (int lane = 0; lane < lanes_; ++lane) {
      if ((lane & ~bits) == 0) loop >= 0 ? visit(lane, phase_.lanes[loop], digit_values_[loop]) : visit(lane, 1, 0);
    }
  }

  Value* number(int64_t value) { return llvm::ConstantInt::get(index_, value); }
  Value* header(int word) { return gpu_.word(phase_.header + word, index_); }
  Value* lesser(Value* x, Value* y) { return b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, x, y); }

  // For i = begin, begin + step, ... while it is below `end`.
  Values loop(Value* begin, Value* end, Value* step, const Values& state,
              llvm::function_ref<void(Value*, Values&)> body) {
    return emit_if(b_, b_.CreateICmpULT(begin, end), state, [&](Values& entered) {
      entered.push_back(begin);
      entered = emit_do_while(b_, entered, [&](Values& current) {
        Value* i = current.pop_back_val();
        body(i, current);
        return b_.CreateICmpULT(current.emplace_back(b_.CreateAdd(i, step)), end);
      });
      entered.pop_back();
    });
  }

  // Moves the point to where these loops are at their `count`th iteration. Gives the counter of the first.
  Value* move(Point& point, int first_loop, int rank, Value* count) {
    for (int loop = first_loop + rank - 1; loop >= first_loop; --loop) {
      Value* counter = count;
      if (loop > first_loop) {
        const int words = GridKernel::kHeaderWords + loop * GridKernel::kLoopWords;
        count = quotient(count, words);
        counter = b_.CreateSub(counter, b_.CreateMul(count, header(words + GridKernel::kExtent)));
      }
      counter = b_.CreateMul(counter, number(phase_.lanes[loop]));
      for (size_t i = 0; i < phase_.routes.size(); ++i) {
        point.positions[i] = stepped(point.positions[i], phase_.routes[i][loop], counter);
      }
    }
    return count;
  }

  Value* stepped(Value* position, GridKernel::Word stride, Value* steps) {
    return stride == GridKernel::kNoWord ? position
                                         : b_.CreateAdd(position, b_.CreateMul(steps, gpu_.word(stride, index_)));
  }

  Value* quotient(Value* count, int words_of_loop) {
    if (phase_.is_wide) return b_.CreateUDiv(count, header(words_of_loop + GridKernel::kExtent));
    Value* product = b_.CreateMul(b_.CreateZExt(count, b_.getInt64Ty()),
                                  b_.CreateZExt(header(words_of_loop + GridKernel::kMultiplier), b_.getInt64Ty()));
    return b_.CreateLShr(b_.CreateAdd(b_.CreateTrunc(b_.CreateLShr(product, 32), index_), count),
                         header(words_of_loop + GridKernel::kShift));
  }

  Point at_place(Value* place) {
    Point point{Values(phase_.routes.size(), number(0)), std::vector<Values>(body_.size())};
    point.part = move(point, 0, phase_.place_rank, place);
    compute(point, false);
    return point;
  }

  Point at_term(Point point, Value* term) {
    move(point, phase_.place_rank, phase_.term_rank, term);
    compute(point, true);
    return point;
  }

  // The position of an access in one lane, as an int64.
  Value* position(const Point& point, int id, int lane) {
    const int route = lines_[id].use->route;
    Value* affine = point.positions[route];
    for (int loop = 0; loop < std::ssize(phase_.lanes); ++loop) {
      const int digit = (lane & bits_of(loop)) / digit_values_[loop];
      if (digit > 0) affine = stepped(affine, phase_.routes[route][loop], number(digit));
    }
    affine = b_.CreateSExt(affine, b_.getInt64Ty());
    return body_[id].offset == Statement::kNone ? affine
                                                : b_.CreateAdd(affine, value_at(point, body_[id].offset, lane));
  }

  Value* address(const Point& point, int id, int lane) {
    return gpu_.element(lines_[id].use->base, body_[id].dtype, position(point, id, lane));
  }

  void compute(Point& point, bool in_terms) {
    for (int id = 0; id < std::ssize(body_); ++id) {
      const Line& line = lines_[id];
      if (body_[id].kind == Kind::kStore || line.varies_in_terms != in_terms) continue;
      point.values[id].resize(line.lane_bits + 1);
      for_each_vector(id, line.lane_bits, [&](int first, int count, int step) {
        const Values values = count > 1 ? gpu_.load(body_[id].dtype, address(point, id, first), count)
                                        : Values{compute(point, id, first)};
        for (int i = 0; i < count; ++i) point.values[id][first + i * step] = values[i];
      });
    }
  }

  Value* compute(const Point& point, int id, int lane) {
    const Statement& s = body_[id];
    if (const GridKernel::Use* use = lines_[id].use) {
      if (s.kind == Kind::kIndex) return b_.CreateAdd(gpu_.word(use->base, s.dtype), position(point, id, lane));
      if (use->mode == AccessMode::kImmediate) return gpu_.word(use->base, s.dtype);
      return gpu_.load(s.dtype, address(point, id, lane)).front();
    }
    Values operands;
    DType from = DType::kInvalid;
    for (const int operand : s.operands) {
      if (operand == Statement::kNone) break;
      operands.push_back(value_at(point, operand, lane));
      from = body_[operand].dtype;
    }
    return gpu_.map(s.fn, from, s.dtype, operands);
  }

  void emit_stores(const Point& point) {
    for (const int id : stores_) {
      emit_store(point, id, lanes_ - 1, [&](int lane) { return value_at(point, body_[id].operands[0], lane); });
    }
  }

  void emit_store(const Point& point, int id, int lane_bits, llvm::function_ref<Value*(int lane)> value_of) {
    const Statement& s = body_[id];
    const AccessMode mode = lines_[id].use->mode;
    for_each_vector(id, lane_bits, [&](int first, int count, int step) {
      Value* target = address(point, id, first);
      if (mode == AccessMode::kAtomic) return gpu_.combine_atomically(s.fn, s.dtype, target, value_of(first));
      Values old;
      if (mode == AccessMode::kSumAfresh) old.assign(count, llvm::Constant::getNullValue(value_of(first)->getType()));
      if (mode <= AccessMode::kReduce && s.fn != Fn::kCopy) old = gpu_.load(s.dtype, target, count);
      Values values;
      for (int i = 0; i < count; ++i) {
        values.push_back(old.empty() ? value_of(first + i * step)
                                     : gpu_.combine(s.fn, s.dtype, old[i], value_of(first + i * step)));
      }
      gpu_.store(s.dtype, target, values);
    });
  }

  // Reductions. Each has a running total for every place of a tile.

  int totals_each() const { return lanes_ / term_lanes_; }
  const Statement& reduction_of(size_t total) const { return body_[reductions_[total / totals_each()]]; }

  Value* add_term(const Point& point, const Statement& reduction, int lane, Value* total) {
    const Statement& term = body_[reduction.operands[0]];
    if (reduction.fn != Fn::kAdd || term.kind != Kind::kMap || term.fn != Fn::kMul ||
        !total->getType()->isFloatingPointTy()) {
      return gpu_.combine(reduction.fn, reduction.dtype, value_at(point, reduction.operands[0], lane), total);
    }
    return b_.CreateIntrinsic(
        llvm::Intrinsic::fmuladd, {total->getType()},
        {value_at(point, term.operands[0], lane), value_at(point, term.operands[1], lane), total});
  }

  // All threads go round this loop together, even those left without a place, since they meet inside it.
  void emit_teams(Value* first, Value* end) {
    Value* thread = b_.CreateZExt(gpu_.thread(), index_);
    Value* team_shift = header(GridKernel::kTeamShift);
    Value* teams_shift = b_.CreateSub(number(ir::kBlockShift), team_shift);
    Value* low_shift = phase_.is_along_terms ? team_shift : teams_shift;
    Value* team = b_.CreateLShr(thread, low_shift);
    Value* member = b_.CreateSub(thread, b_.CreateShl(team, low_shift));
    if (!phase_.is_along_terms) std::swap(team, member);
    Value* members = b_.CreateShl(number(1), team_shift);
    Value* teams = b_.CreateShl(number(1), teams_shift);

    loop(first, end, teams, {}, [&](Value* first_place, Values&) {
      Value* place = b_.CreateAdd(first_place, team);
      Value* has_place = b_.CreateICmpULT(place, end);
      const Point point = at_place(b_.CreateSelect(has_place, place, first_place));
      Value* first_term = phase_.has_parts ? b_.CreateMul(point.part, header(GridKernel::kTermsInPart)) : number(0);
      Value* end_term = lesser(b_.CreateAdd(first_term, header(GridKernel::kTermsInPart)), header(GridKernel::kTerms));
      Values totals =
          emit_terms(point, b_.CreateAdd(first_term, member), b_.CreateSelect(has_place, end_term, number(0)), members);
      for (size_t done = 0; done < totals.size();) {
        done += fold_team(totals, done, member, members, phase_.is_along_terms ? number(1) : teams);
      }
      emit_if(b_, b_.CreateAnd(has_place, b_.CreateIsNull(member)), {}, [&](Values&) {
        for (size_t i = 0; i < reductions_.size(); ++i) {
          emit_store(point, reductions_[i], lanes_ - term_lanes_,
                     [&](int lane) { return totals[i * totals_each() + lane / term_lanes_]; });
        }
      });
    });
  }

  Values emit_terms(const Point& place, Value* first, Value* end, Value* step) {
    Values identities;
    for (const int id : reductions_) identities.append(totals_each(), gpu_.identity(body_[id].fn, body_[id].dtype));
    const auto take_terms = [&](Value* next, Values& totals) {
      // A term past the end repeats the first one's loads, so that no branch holds the others back.
      std::vector<Point> terms;
      Values exist;
      for (int i = 0; i < phase_.terms_at_once; ++i) {
        Value* term = b_.CreateAdd(next, b_.CreateMul(step, number(i)));
        exist.push_back(i == 0 ? b_.getTrue() : b_.CreateICmpULT(term, end));
        terms.push_back(at_term(place, b_.CreateSelect(exist.back(), term, next)));
      }
      for (size_t i = 0; i < terms.size(); ++i) {
        for (size_t k = 0; k < totals.size(); ++k) {
          Value* total = totals[k];
          const int first_lane = static_cast<int>(k % totals_each()) * term_lanes_;
          for (int lane = 0; lane < term_lanes_; ++lane)
            total = add_term(terms[i], reduction_of(k), first_lane + lane, total);
          totals[k] = b_.CreateSelect(exist[i], total, totals[k]);
        }
        if (!stores_.empty()) emit_if(b_, exist[i], {}, [&](Values&) { emit_stores(terms[i]); });
      }
    };
    return loop(first, end, b_.CreateMul(step, number(phase_.terms_at_once)), identities, take_terms);
  }

  // Folds as many totals from `first` as fit in shared memory, and says how many. Members of one team are `distance`
  // threads apart.
  size_t fold_team(Values& totals, size_t first, Value* member, Value* members, Value* distance) {
    std::vector<size_t> rows{0};
    while (first + rows.size() <= totals.size()) {
      const size_t end = rows.back() + size_of(reduction_of(first + rows.size() - 1).dtype);
      if (end > GridThread::kSharedBytes) break;
      rows.push_back(end);
    }
    const size_t count = rows.size() - 1;
    const auto shared = [&](size_t i, Value* thread) {
      return gpu_.shared(rows[i], reduction_of(first + i).dtype, thread);
    };
    Values state(totals.begin() + first, totals.begin() + first + count);
    state = emit_if(b_, b_.CreateICmpUGT(members, number(1)), state, [&](Values& folded) {
      folded.push_back(members);
      folded = emit_do_while(b_, folded, [&](Values& current) {
        Value* half = b_.CreateLShr(current.pop_back_val(), 1);
        emit_if(b_, b_.CreateICmpULT(b_.CreateSub(member, half), half), {}, [&](Values&) {
          for (size_t i = 0; i < count; ++i) {
            gpu_.store(reduction_of(first + i).dtype, shared(i, gpu_.thread()), {current[i]});
          }
        });
        gpu_.meet_block();
        current = emit_if(b_, b_.CreateICmpULT(member, half), current, [&](Values& mine) {
          Value* partner = b_.CreateAdd(gpu_.thread(), b_.CreateTrunc(b_.CreateMul(half, distance), b_.getInt32Ty()));
          for (size_t i = 0; i < count; ++i) {
            const Statement& s = reduction_of(first + i);
            mine[i] = gpu_.combine(s.fn, s.dtype, mine[i], gpu_.load(s.dtype, shared(i, partner)).front());
          }
        });
        return b_.CreateICmpUGT(current.emplace_back(half), number(1));
      });
      folded.pop_back();
      gpu_.meet_block();
    });
    std::ranges::copy(state, totals.begin() + first);
    return count;
  }

  const GridKernel::Phase& phase_;
  const std::vector<Statement>& body_;
  Builder& b_;
  GridThread& gpu_;
  llvm::IntegerType* index_;
  std::vector<Line> lines_;
  int lanes_ = 1;       // In a tile. A lane's number has a digit for each loop.
  int term_lanes_ = 1;  // The lowest digits count these.
  std::vector<int> digit_values_;
  std::vector<int> reductions_;
  std::vector<int> stores_;  // The others.
};

}  // namespace

void emit_grid_nest(const GridKernel& kernel, llvm::Function& function) {
  Builder builder(llvm::BasicBlock::Create(function.getContext(), "entry", &function));
  GridThread gpu(builder);
  for (const GridKernel::Phase& phase : kernel.phases) {
    if (&phase != kernel.phases.data()) gpu.meet_block();
    PhaseEmitter(phase, builder, gpu).emit();
  }
  builder.CreateRetVoid();
}

}  // namespace tensormill::codegen
