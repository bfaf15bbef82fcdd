// A row has up to five parts:
//   1. the values that are uniform along it, as scalars;
//   2. if it has a short reduction, a loop over several vectors at once, each with its own accumulators;
//   3. a loop over single vectors;
//   4. one partial vector;
//   5. the stores of single elements: uniform values, and accumulators folded across their lanes.
#include "compiler/codegen/loop_nest.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>

#include "compiler/codegen/scalar_emitter.h"
#include "compiler/codegen/sleef_calls.h"
#include "compiler/codegen/vector_memory.h"

namespace tensormill::codegen {
namespace {

using ir::Fn;
using ir::Statement;
using ir::Stride;
using llvm::Value;
using Kind = Statement::Kind;

// Enough gathered rows on their way to hide the latency of main memory.
constexpr int kRowsAhead = 16;

// Whether `fn` takes many instructions or a long one.
bool is_expensive(Fn fn) { return (fn >= Fn::kSqrt && fn <= Fn::kAtan2) || (fn >= Fn::kDiv && fn <= Fn::kPow); }

class LoopNest {
 public:
  LoopNest(const ir::Kernel& kernel, const CpuTarget& target, llvm::Function& function)
      : body_(kernel.body),
        rank_(kernel.rank),
        lanes_(target.lanes),
        function_(function),
        b_(llvm::BasicBlock::Create(function.getContext(), "entry", &function)),
        emitter_(b_, [&](Fn fn, auto operands) { return call_sleef(b_, target, fn, operands); }),
        memory_(b_, emitter_, target),
        lines_(body_.size()) {
    classify();
  }

  void emit() {
    Values starts;
    for (const int id : accesses_) {
      Value* base = geometry(lines_[id].geometry + 1);
      if (body_[id].kind == Kind::kIndex) {
        starts.push_back(base);
      } else {
        Value* slot = b_.CreateGEP(b_.getPtrTy(), function_.getArg(0), geometry(lines_[id].geometry));
        starts.push_back(b_.CreatePtrAdd(b_.CreateLoad(b_.getPtrTy(), slot), base));
      }
    }
    for (size_t i = 0; i < accesses_.size(); ++i) lines_[accesses_[i]].first = starts[i];
    for (const int id : accesses_) {
      if (is_picked_row(body_[id])) lines_[body_[id].offset].span = span_of(body_[id].offset);
    }
    tail_ = memory_.tail_of(geometry(rank_ - 1));
    emit_loops(0, starts);
    b_.CreateRetVoid();
  }

 private:
  // What is known about one statement.
  struct Line {
    int geometry = 0;         // Where an access's buffer, base and strides are listed.
    bool varies = false;      // Along a row.
    Value* first = nullptr;   // An access's pointer or index at the start of the first row.
    Value* span = nullptr;    // For the offsets of picked rows: the bytes from the first to the last, or zero.
    Value* ahead = nullptr;   // Where a picked row will soon start.
    Value* start = nullptr;   // An access's pointer or index at the start of the current row.
    Value* scalar = nullptr;  // The value of a uniform statement in the current row.
    Value* vector = nullptr;  // The value in the current vector.
  };

  bool varies(int id) const { return id != Statement::kNone && lines_[id].varies; }

  bool is_row_reduction(const Statement& s) const {
    return s.kind == Kind::kStore && s.fn != Fn::kCopy && s.stride == Stride::kZero && !varies(s.offset);
  }

  // Whether it is a run of elements at an offset from a list, where no hardware prefetcher would look.
  bool is_picked_row(const Statement& s) const {
    if (rank_ == 1 || s.kind == Kind::kIndex || s.stride != Stride::kUnit || s.offset == Statement::kNone) return false;
    const Statement& offset = body_[s.offset];
    return offset.kind == Kind::kLoad && offset.offset == Statement::kNone && !varies(s.offset);
  }

  void classify() {
    for (int id = 0; id < std::ssize(body_); ++id) {
      const Statement& s = body_[id];
      lines_[id].varies = std::ranges::any_of(s.operands, [&](int operand) { return varies(operand); });
      if (!s.is_access()) continue;
      lines_[id].varies |= s.stride != Stride::kZero || varies(s.offset) || is_row_reduction(s);
      lines_[id].geometry = rank_ + static_cast<int>(accesses_.size()) * (2 + rank_);
      accesses_.push_back(id);
      if (is_row_reduction(s)) reductions_.push_back(id);
    }
  }

  // One accumulator makes a short body wait for the previous addition. A long one hides that by itself.
  int vectors_at_once() const {
    constexpr int kShortBody = 10;
    int length = 0;
    for (int id = 0; id < std::ssize(body_); ++id) {
      if (!varies(id)) continue;
      const Statement& s = body_[id];
      const bool is_long = s.is_access() ? s.stride == Stride::kAny || varies(s.offset) : is_expensive(s.fn);
      length += is_long ? kShortBody : 1;
    }
    if (reductions_.empty() || length > kShortBody) return 1;
    return reductions_.size() == 1 && size_of(body_[reductions_[0]].dtype) <= 4 ? 4 : 2;
  }

  Value* geometry(int index) {
    auto* load = b_.CreateLoad(b_.getInt64Ty(), b_.CreateConstGEP1_64(b_.getInt64Ty(), function_.getArg(1), index));
    load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(b_.getContext(), {}));
    return load;
  }
  Value* stride(int id, int loop) { return geometry(lines_[id].geometry + 2 + loop); }

  // Moves an access's pointer or index.
  Value* advance(int id, Value* from, Value* elements) {
    return body_[id].kind == Kind::kIndex ? b_.CreateAdd(from, elements)
                                          : memory_.advance(body_[id].dtype, from, elements);
  }

  Value* span_of(int offsets) {
    Value* elements = b_.getInt64(0);
    for (int depth = 0; depth < rank_ - 1; ++depth) {
      Value* steps = b_.CreateSub(geometry(depth), b_.getInt64(1));
      elements = b_.CreateAdd(elements, b_.CreateMul(steps, stride(offsets, depth)));
    }
    return b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, b_.CreateShl(elements, 3), b_.getInt64(0));
  }

  // A guess at the start of a later row. It reads no offset before the first or after the last.
  Value* row_ahead(int id) {
    const int offsets = body_[id].offset;
    const Line& list = lines_[offsets];
    Value* later = advance(offsets, list.start, b_.CreateMul(stride(offsets, rank_ - 2), b_.getInt64(kRowsAhead)));
    Value* bytes =
        b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, b_.CreatePtrDiff(b_.getInt8Ty(), later, list.first), list.span);
    return advance(id, lines_[id].start, memory_.load_scalar(DType::kInt64, b_.CreatePtrAdd(list.first, bytes)));
  }

  // For i = begin, begin + step, ... until it equals `end`, which `begin` does not.
  Values loop(Value* begin, Value* end, int step, Values state, llvm::function_ref<void(Value* i, Values&)> body) {
    state.push_back(begin);
    state = emit_do_while(b_, state, [&](Values& current) {
      Value* i = current.pop_back_val();
      body(i, current);
      return b_.CreateICmpNE(current.emplace_back(b_.CreateAdd(i, b_.getInt64(step))), end);
    });
    state.pop_back();
    return state;
  }

  void emit_loops(int depth, const Values& starts) {
    if (depth == rank_ - 1) return emit_row(starts);
    loop(geometry(depth), b_.getInt64(0), -1, starts, [&](Value*, Values& current) {
      emit_loops(depth + 1, current);
      for (size_t i = 0; i < accesses_.size(); ++i) {
        current[i] = advance(accesses_[i], current[i], stride(accesses_[i], depth));
      }
    });
  }

  void emit_row(const Values& starts) {
    for (size_t i = 0; i < accesses_.size(); ++i) lines_[accesses_[i]].start = starts[i];
    emit_uniform_values();

    Values totals;
    for (const int id : reductions_) totals.push_back(splat(emitter_.identity(body_[id].fn, body_[id].dtype)));
    Value* extent = geometry(rank_ - 1);
    Value* done = b_.getInt64(0);
    const auto emit_vectors = [&](int at_once) {
      Value* end = b_.CreateAnd(extent, b_.getInt64(-at_once * lanes_));
      totals = emit_if(b_, b_.CreateICmpNE(done, end), totals,
                       [&](Values& current) { current = emit_vector_loop(done, end, at_once, current); });
      done = end;
    };
    if (const int at_once = vectors_at_once(); at_once > 1) emit_vectors(at_once);
    emit_vectors(1);
    totals = emit_if(b_, b_.CreateICmpNE(done, extent), totals,
                     [&](Values& current) { emit_vector(done, &tail_, current); });

    emit_scalar_stores(totals);
  }

  void emit_scalar_stores(const Values& totals) {
    const auto* total = totals.begin();
    for (const int id : accesses_) {
      const Statement& s = body_[id];
      if (is_row_reduction(s)) {
        memory_.store(s.dtype, lines_[id].start, s.fn, fold_lanes(s, *total++));
      } else if (s.kind == Kind::kStore && !varies(id)) {
        memory_.store(s.dtype, lines_[id].start, s.fn, lines_[s.operands[0]].scalar);
      }
    }
  }

  void emit_uniform_values() {
    for (int id = 0; id < std::ssize(body_); ++id) {
      const Statement& s = body_[id];
      Line& line = lines_[id];
      if (is_picked_row(s)) line.ahead = row_ahead(id);
      if (s.offset != Statement::kNone && !varies(s.offset)) {
        line.start = advance(id, line.start, lines_[s.offset].scalar);
      }
      if (line.varies) continue;
      switch (s.kind) {
        case Kind::kLoad: line.scalar = memory_.load_scalar(s.dtype, line.start); break;
        case Kind::kIndex: line.scalar = line.start; break;
        case Kind::kMap: line.scalar = map(s, &Line::scalar); break;
        case Kind::kStore: continue;
      }
      line.vector = splat(line.scalar);
    }
  }

  // `totals` must still be the identities if `at_once` is more than 1.
  Values emit_vector_loop(Value* begin, Value* end, int at_once, const Values& totals) {
    const size_t count = totals.size();
    Values all;
    for (int k = 0; k < at_once; ++k) all.append(totals);
    all = loop(begin, end, at_once * lanes_, all, [&](Value* i, Values& current) {
      for (int k = 0; k < at_once; ++k) {
        emit_vector(b_.CreateAdd(i, b_.getInt64(k * lanes_)), nullptr, std::span(current).subspan(k * count, count));
      }
    });
    while (all.size() > count) {
      const size_t half = all.size() / 2;
      for (size_t i = 0; i < half; ++i) all[i] = combine(body_[reductions_[i % count]], all[half + i], all[i]);
      all.truncate(half);
    }
    return all;
  }

  // The varying statements, for the vector that starts at element `i` of the row.
  void emit_vector(Value* i, const Tail* tail, std::span<Value*> totals) {
    auto total = totals.begin();
    llvm::SmallVector<VectorStore> stores;
    for (int id = 0; id < std::ssize(body_); ++id) {
      const Statement& s = body_[id];
      Line& line = lines_[id];
      if (!line.varies) continue;
      if (line.ahead != nullptr) memory_.prefetch(advance(id, line.ahead, i));
      if (s.kind == Kind::kMap) {
        line.vector = map(s, &Line::vector);
      } else if (is_row_reduction(s)) {
        Value* values = lines_[s.operands[0]].vector;
        if (tail != nullptr) {
          values = b_.CreateSelect(memory_.mask(tail), values, splat(emitter_.identity(s.fn, s.dtype)));
        }
        *total = combine(s, values, *total);
        ++total;
      } else if (const VectorAddress at = address(id, i, tail); s.kind == Kind::kStore) {
        stores.push_back({at, s.fn, lines_[s.operands[0]].vector});
      } else if (s.kind == Kind::kLoad) {
        line.vector = memory_.load(at);
      } else {
        line.vector = b_.CreateAdd(splat(at.first), memory_.lane_positions(at));
      }
    }
    memory_.store(stores);
  }

  VectorAddress address(int id, Value* i, const Tail* tail) {
    const Statement& s = body_[id];
    VectorAddress at{.dtype = s.dtype, .first = lines_[id].start, .tail = tail};
    if (s.stride == Stride::kZero) {
      at.stride = b_.getInt64(0);
    } else if (s.stride == Stride::kUnit) {
      at.first = advance(id, at.first, i);
    } else {
      at.stride = s.stride == Stride::kAny ? stride(id, rank_ - 1) : b_.getInt64(static_cast<int64_t>(s.stride));
      at.first = advance(id, at.first, b_.CreateMul(i, at.stride));
    }
    if (varies(s.offset)) at.offsets = lines_[s.offset].vector;
    return at;
  }

  Value* splat(Value* scalar) { return b_.CreateVectorSplat(lanes_, scalar); }

  Value* map(const Statement& s, Value* Line::* form) {
    Values operands;
    DType from = DType::kInvalid;
    for (const int operand : s.operands) {
      if (operand == Statement::kNone) break;
      operands.push_back(lines_[operand].*form);
      from = body_[operand].dtype;
    }
    return emitter_.emit(s.fn, from, s.dtype, operands);
  }

  // Min and max test only `x` for NaN, so a running total is quicker as `y`.
  Value* combine(const Statement& store, Value* x, Value* y) {
    return emitter_.emit(store.fn, store.dtype, store.dtype, std::array{x, y});
  }

  Value* fold_lanes(const Statement& store, Value* vector) {
    for (int half = lanes_ / 2; half > 1; half /= 2) {
      vector = combine(store, slice(b_, vector, half, half), slice(b_, vector, 0, half));
    }
    return combine(store, b_.CreateExtractElement(vector, 1), b_.CreateExtractElement(vector, uint64_t{0}));
  }

  const std::vector<Statement>& body_;
  const int rank_;
  const int lanes_;
  llvm::Function& function_;
  Builder b_;
  ScalarEmitter emitter_;
  VectorMemory memory_;
  Tail tail_{};
  std::vector<Line> lines_;
  std::vector<int> accesses_;
  std::vector<int> reductions_;  // The stores that combine a whole row into one element.
};

}  // namespace

void emit_loop_nest(const ir::Kernel& kernel, const CpuTarget& target, llvm::Function& function) {
  LoopNest(kernel, target, function).emit();
}

}  // namespace tensormill::codegen
