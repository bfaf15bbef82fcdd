#include "compiler/codegen/llvm_setup.h"

#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>

#include <mutex>

#include "base/error.h"

namespace tensormill::codegen {
namespace {

// The IR arrives in the shape that we want, so no optimiser runs, and these passes of the back end would only take
// time. The options are global, but this copy of LLVM is ours alone.
constexpr const char* kSkippedPasses[] = {
    "disable-lsr",
    "disable-cgp",
    "disable-constant-hoisting",
    "disable-mergeicmps",
    "disable-machine-sink",
    "disable-partial-libcall-inlining",
    "disable-early-taildup",
    "disable-tail-duplicate",
    "disable-postra-machine-sink",
};

void start_llvm() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  for (const char* name : kSkippedPasses) {
    if (llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup(name))
      option->addOccurrence(0, name, "true");
  }
}

}  // namespace

const llvm::Target& llvm_target(const std::string& triple) {
  static std::once_flag started;
  std::call_once(started, start_llvm);
  std::string problem;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (found == nullptr) throw internal_error("LLVM cannot generate code for {}: {}", triple, problem);
  return *found;
}

}  // namespace tensormill::codegen
