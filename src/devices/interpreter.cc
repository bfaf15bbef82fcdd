#include "devices/interpreter.h"

#include <algorithm>

#include "compiler/evaluator.h"

namespace tensormill {
namespace {

class InterpretedProgram final : public Executable {
 public:
  explicit InterpretedProgram(ir::Program program) : program_(std::move(program)) {}

  void run(std::span<const Tensor* const> inputs, std::span<const Tensor* const> outputs, const Monitor& /*monitor*/,
           int /*most_runs*/) const override {
    std::vector<Tensor> arguments;
    for (const Tensor* input : inputs) arguments.push_back(*input);
    const std::vector<Tensor> results = ir::evaluate(program_, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].dtype() == DType::kString && results[i].is_sole_owner()) {
        std::ranges::move(results[i].elements<std::string>(), outputs[i]->data<std::string>());
      } else {
        copy_elements(results[i], 0, *outputs[i], 0, results[i].size());
      }
    }
  }

 private:
  ir::Program program_;
};

}  // namespace

bool is_compilable(const ir::Program& program) {
  const auto is_plain = [&](ir::Id id) { return is_compilable(program[id].dtype); };
  return std::ranges::all_of(program.outputs, is_plain) &&
         std::ranges::all_of(program.updates, is_plain, &ir::Program::Update::value) &&
         std::ranges::all_of(program.instructions, [&](const ir::Instruction& instruction) {
           return std::ranges::all_of(instruction.operands, is_plain);
         });
}

std::unique_ptr<const Executable> interpret(ir::Program program) {
  return std::make_unique<InterpretedProgram>(std::move(program));
}

}  // namespace tensormill
