#include "compiler/rewriter.h"

namespace tensormill::ir {

Program Rewriter::rewrite(const Program& old, Rule rule) {
  Builder builder;
  Rewriter rewriter;
  std::vector<Value>& values = rewriter.values_;
  values.resize(old.size());
  for (size_t i = 0; i < old.inputs.size(); ++i) {
    const Instruction& input = old[old.inputs[i]];
    values[old.inputs[i]] = builder.input(input.dtype, {input.size}, old.revisions[i]);
  }
  for (Id id = 0; id < old.size(); ++id) {
    if (old[id].opcode == Opcode::kInput) continue;
    builder.set_origin(old[id].origin);
    if (const Value replacement = rule(rewriter, id)) {
      values[id] = reshape(replacement, {old[id].size});
      continue;
    }
    Instruction same = old[id];
    for (Id& operand : same.operands) operand = values[operand].id();
    values[id] = {builder, builder.add(std::move(same)), {old[id].size}};
  }

  std::vector<Value> outputs;
  std::vector<Builder::Update> updates;
  for (const Id output : old.outputs) outputs.push_back(values[output]);
  for (const auto& [input, value] : old.updates) updates.push_back({values[input], values[value]});
  Program program = std::move(builder).finish(outputs, updates);
  program.host_outputs = old.host_outputs;
  return program;
}

}  // namespace tensormill::ir
