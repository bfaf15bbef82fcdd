#include "devices/cpu/contractions/instruction_set.h"

namespace tensormill::cpu {

constinit const InstructionSet kBaseline = {"baseline", kMicroKernels<float>, kMicroKernels<double>, multiply_pairs};

}  // namespace tensormill::cpu
