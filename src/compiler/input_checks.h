// A GPU's caller has to wait for the verdict of each check. Most are of indices that the caller has at hand, such as
// fed labels or a loop's counter, and those it can check itself.
#pragma once

#include <optional>
#include <vector>

#include "compiler/program.h"

namespace tensormill::ir {

// Takes out the checks that follow cheaply from the inputs that are `at_hand`. If there are any, they become a
// program of their own, with the same inputs and no outputs.
std::optional<Program> take_input_checks(Program& program, const std::vector<bool>& at_hand);

}  // namespace tensormill::ir
