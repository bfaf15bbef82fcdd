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
        lane_loop_(phase.place_rank + (phase.is_along_terms ? phase.term_rank : 0) - 1),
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
    bool varies_in_lanes = false;
    bool varies_in_terms = false;
  };

  // One iteration.
  struct Point {
    Values positions;            // For each route.
    std::vector<Values> values;  // For each statement: one for each lane, or one for all.
    Value* part = nullptr;

    Value* at(int id, int lane) const { return values[id][values[id].size() == 1 ? 0 : lane]; }
  };

  void classify() {
    const GridKernel::Use* use = phase_.uses.data();
    for (size_t id = 0; id < body_.size(); ++id) {
      const Statement& s = body_[id];
      Line& line = lines_[id];
      for (const int16_t operand : {s.operands[0], s.operands[1], s.operands[2], s.offset}) {
        if (operand == Statement::kNone) continue;
        line.varies_in_lanes |= lines_[operand].varies_in_lanes;
        line.varies_in_terms |= lines_[operand].varies_in_terms;
      }
      if (!s.is_access()) continue;
      line.use = use++;
      const GridKernel::Route& route = phase_.routes[line.use->route];
      line.varies_in_lanes |= phase_.lanes > 1 && route[lane_loop_] != GridKernel::kNoWord;
      line.varies_in_terms |=
          std::count(route.begin() + phase_.place_rank, route.end(), GridKernel::kNoWord) < phase_.term_rank;
      if (s.kind == Kind::kStore) (line.use->mode >= AccessMode::kReduce ? reductions_ : stores_).push_back(id);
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
      if (loop == lane_loop_) counter = b_.CreateMul(counter, number(phase_.lanes));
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
    if (lane > 0) affine = stepped(affine, phase_.routes[route][lane_loop_], number(lane));
    affine = b_.CreateSExt(affine, b_.getInt64Ty());
    return body_[id].offset == Statement::kNone ? affine : b_.CreateAdd(affine, point.at(body_[id].offset, lane));
  }

  Value* address(const Point& point, int id, int lane) {
    return gpu_.element(lines_[id].use->base, body_[id].dtype, position(point, id, lane));
  }

  void compute(Point& point, bool in_terms) {
    for (int id = 0; id < std::ssize(body_); ++id) {
      const Line& line = lines_[id];
      if (body_[id].kind == Kind::kStore || line.varies_in_terms != in_terms) continue;
      if (line.use != nullptr && line.use->is_whole_vector) {
        point.values[id] = gpu_.load(body_[id].dtype, address(point, id, 0), phase_.lanes);
        continue;
      }
      for (int lane = 0; lane < (line.varies_in_lanes ? phase_.lanes : 1); ++lane) {
        point.values[id].push_back(compute(point, id, lane));
      }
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
      operands.push_back(point.at(operand, lane));
      from = body_[operand].dtype;
    }
    return gpu_.map(s.fn, from, s.dtype, operands);
  }

  void emit_stores(const Point& point) {
    for (const int id : stores_) {
      Values values;
      for (int lane = 0; lane < phase_.lanes; ++lane) values.push_back(point.at(body_[id].operands[0], lane));
      emit_store(point, id, values);
    }
  }

  void emit_store(const Point& point, int id, const Values& values) {
    const Statement& s = body_[id];
    const GridKernel::Use& use = *lines_[id].use;
    const int count = use.is_whole_vector ? phase_.lanes : 1;
    for (int lane = 0; lane < std::ssize(values); lane += count) {
      Value* target = address(point, id, lane);
      if (use.mode == AccessMode::kAtomic) {
        gpu_.combine_atomically(s.fn, s.dtype, target, values[lane]);
        continue;
      }
      Values part(values.begin() + lane, values.begin() + lane + count);
      if (s.fn != Fn::kCopy && use.mode != AccessMode::kReduceAfresh) {
        const Values old = gpu_.load(s.dtype, target, count);
        for (int i = 0; i < count; ++i) part[i] = gpu_.combine(s.fn, s.dtype, old[i], part[i]);
      }
      gpu_.store(s.dtype, target, part);
    }
  }

  // Reductions. There are totals_each() running totals for each, one after the other.

  int totals_each() const { return phase_.is_along_terms ? 1 : phase_.lanes; }
  const Statement& reduction_of(size_t total) const { return body_[reductions_[total / totals_each()]]; }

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
      for (size_t i = 0; i < totals.size(); i += GridThread::kSharedRows) {
        fold_team(totals, i, member, members, phase_.is_along_terms ? number(1) : teams);
      }
      emit_if(b_, b_.CreateAnd(has_place, b_.CreateIsNull(member)), {}, [&](Values&) {
        for (size_t i = 0; i < totals.size(); i += totals_each()) {
          emit_store(point, reductions_[i / totals_each()],
                     Values(totals.begin() + i, totals.begin() + i + totals_each()));
        }
      });
    });
  }

  Values emit_terms(const Point& place, Value* first, Value* end, Value* step) {
    Values identities;
    for (const int id : reductions_) identities.append(totals_each(), gpu_.identity(body_[id].fn, body_[id].dtype));
    return loop(first, end, b_.CreateMul(step, number(phase_.terms_at_once)), identities,
                [&](Value* next, Values& totals) {
                  // A term past the end repeats the first one's loads, so that no branch holds the others back.
                  std::vector<std::pair<Point, Value*>> terms;
                  for (int i = 0; i < phase_.terms_at_once; ++i) {
                    Value* term = b_.CreateAdd(next, b_.CreateMul(step, number(i)));
                    Value* exists = i == 0 ? b_.getTrue() : b_.CreateICmpULT(term, end);
                    terms.emplace_back(at_term(place, b_.CreateSelect(exists, term, next)), exists);
                  }
                  for (const std::pair<Point, Value*>& term : terms) {
                    for (size_t i = 0; i < reductions_.size(); ++i) {
                      const Statement& s = body_[reductions_[i]];
                      for (int lane = 0; lane < phase_.lanes; ++lane) {
                        Value*& total = totals[i * totals_each() + lane % totals_each()];
                        total = b_.CreateSelect(
                            term.second, gpu_.combine(s.fn, s.dtype, term.first.at(s.operands[0], lane), total), total);
                      }
                    }
                    if (!stores_.empty()) emit_if(b_, term.second, {}, [&](Values&) { emit_stores(term.first); });
                  }
                });
  }

  // For the totals from `first` that fit in shared memory. Members of one team are `distance` threads apart.
  void fold_team(Values& totals, size_t first, Value* member, Value* members, Value* distance) {
    const size_t count = std::min<size_t>(GridThread::kSharedRows, totals.size() - first);
    Values state(totals.begin() + first, totals.begin() + first + count);
    state = emit_if(b_, b_.CreateICmpUGT(members, number(1)), state, [&](Values& folded) {
      folded.push_back(members);
      folded = emit_do_while(b_, folded, [&](Values& current) {
        Value* half = b_.CreateLShr(current.pop_back_val(), 1);
        emit_if(b_, b_.CreateICmpULT(b_.CreateSub(member, half), half), {}, [&](Values&) {
          for (size_t i = 0; i < count; ++i) {
            gpu_.store(reduction_of(first + i).dtype, gpu_.shared(i, gpu_.thread()), {current[i]});
          }
        });
        gpu_.meet_block();
        current = emit_if(b_, b_.CreateICmpULT(member, half), current, [&](Values& mine) {
          Value* partner = b_.CreateAdd(gpu_.thread(), b_.CreateTrunc(b_.CreateMul(half, distance), b_.getInt32Ty()));
          for (size_t i = 0; i < count; ++i) {
            const Statement& s = reduction_of(first + i);
            mine[i] = gpu_.combine(s.fn, s.dtype, mine[i], gpu_.load(s.dtype, gpu_.shared(i, partner)).front());
          }
        });
        return b_.CreateICmpUGT(current.emplace_back(half), number(1));
      });
      folded.pop_back();
      gpu_.meet_block();
    });
    std::ranges::copy(state, totals.begin() + first);
  }

  const GridKernel::Phase& phase_;
  const std::vector<Statement>& body_;
  const int lane_loop_;
  Builder& b_;
  GridThread& gpu_;
  llvm::IntegerType* index_;
  std::vector<Line> lines_;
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
