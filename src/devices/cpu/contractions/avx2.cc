#if defined(__x86_64__)
#include "devices/cpu/contractions/instruction_set.h"

namespace tensormill::cpu {

constinit const InstructionSet kAvx2 = {"avx2", kMicroKernels<float>, kMicroKernels<double>, multiply_pairs};

}  // namespace tensormill::cpu
#endif
