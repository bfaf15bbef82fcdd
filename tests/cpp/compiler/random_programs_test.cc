// Random programs give the same answers on the CPU as in the scalar evaluator.
#include <gtest/gtest.h>

#include <numeric>

#include "compiler/random_program.h"
#include "compiler/schedule.h"
#include "devices/cpu/cpu_device.h"
#include "devices/interpreter.h"

namespace tensormill::ir {
namespace {

// The outputs, and then the inputs as the run leaves them.
std::vector<Tensor> run(const RandomProgram& random, const Executable& executable) {
  const auto& [program, inputs] = random;
  std::vector<Tensor> tensors;
  for (Id output : program.outputs) tensors.emplace_back(program[output].dtype, Dims{program[output].size});
  for (const Tensor& input : inputs) tensors.push_back(input.clone());
  std::vector<const Tensor*> pointers(tensors.size());
  std::iota(pointers.begin(), pointers.end(), tensors.data());
  const size_t outputs = program.outputs.size();
  executable.run(std::span(pointers).subspan(outputs), std::span(pointers).first(outputs), {[] {}});
  return tensors;
}

void compare_programs(unsigned count, int64_t scale, bool scales_rows = false) {
  cpu::CpuDevice device(DeviceName{});
  for (unsigned seed = 0; seed < count; ++seed) {
    const RandomProgram random = random_program(seed, scale, scales_rows);
    ASSERT_TRUE(run(random, *device.compile(random.program)) == run(random, *interpret(random.program)))
        << "Seed " << seed << ":\n"
        << to_string(random.program) << to_string(schedule(random.program));
  }
}

TEST(RandomPrograms, AgreeWithTheEvaluator) { compare_programs(400, 1); }

TEST(RandomPrograms, AgreeWithTheEvaluatorWhenSplitAmongThreads) { compare_programs(60, 1501); }

TEST(RandomPrograms, AgreeWithTheEvaluatorInBands) {
  compare_programs(30, 1536, true);
  compare_programs(30, 2003, true);
}

}  // namespace
}  // namespace tensormill::ir
