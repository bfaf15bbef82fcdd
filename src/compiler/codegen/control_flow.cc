#include "compiler/codegen/control_flow.h"

namespace tensormill::codegen {
namespace {

using llvm::BasicBlock;
using llvm::Value;

BasicBlock* new_block(Builder& b) { return BasicBlock::Create(b.getContext(), "", b.GetInsertBlock()->getParent()); }

void add_incoming(const Values& phis, const Values& values, BasicBlock* from) {
  for (size_t i = 0; i < phis.size(); ++i) llvm::cast<llvm::PHINode>(phis[i])->addIncoming(values[i], from);
}

// Goes on in a new block, and returns its phis, which so far have `values` as their only inputs.
Values continue_in_new_block(Builder& b, const Values& values) {
  BasicBlock* from = b.GetInsertBlock();
  BasicBlock* block = new_block(b);
  b.CreateBr(block);
  b.SetInsertPoint(block);
  Values phis;
  for (Value* value : values) phis.push_back(b.CreatePHI(value->getType(), 2));
  add_incoming(phis, values, from);
  return phis;
}

}  // namespace

Values emit_do_while(Builder& builder, Values state, llvm::function_ref<Value*(Values&)> body) {
  const Values phis = continue_in_new_block(builder, state);
  BasicBlock* top = builder.GetInsertBlock();
  state = phis;
  Value* again = body(state);
  add_incoming(phis, state, builder.GetInsertBlock());
  BasicBlock* after = new_block(builder);
  builder.CreateCondBr(again, top, after);
  builder.SetInsertPoint(after);
  return state;
}

Values emit_if(Builder& builder, Value* condition, const Values& state, llvm::function_ref<void(Values&)> body) {
  BasicBlock* before = builder.GetInsertBlock();
  BasicBlock* then = new_block(builder);
  builder.SetInsertPoint(then);
  Values changed = state;
  body(changed);
  Values merged = continue_in_new_block(builder, changed);
  add_incoming(merged, state, before);
  Builder(before).CreateCondBr(condition, then, builder.GetInsertBlock());
  return merged;
}

}  // namespace tensormill::codegen
