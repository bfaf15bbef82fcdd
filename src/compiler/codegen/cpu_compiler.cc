#include "compiler/codegen/cpu_compiler.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <memory>

#include "base/error.h"
#include "compiler/codegen/kernel_check.h"
#include "compiler/codegen/loop_nest.h"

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

const llvm::Target& native_backend() {
  static const llvm::Target& backend = []() -> const llvm::Target& {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    for (const char* name : kSkippedPasses) {
      if (llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup(name))
        option->addOccurrence(0, name, "true");
    }
    std::string problem;
    const llvm::Target* found = llvm::TargetRegistry::lookupTarget(llvm::sys::getProcessTriple(), problem);
    if (found == nullptr) throw internal_error("LLVM cannot generate code for this machine: {}", problem);
    return *found;
  }();
  return backend;
}

// A machine is slow to build and serves one thread, so each thread keeps its latest.
llvm::TargetMachine& machine_for(const CpuTarget& target) {
  thread_local std::unique_ptr<llvm::TargetMachine> machine;
  if (!machine || machine->getTargetCPU() != target.name || machine->getTargetFeatureString() != target.features) {
    machine.reset(native_backend().createTargetMachine(llvm::sys::getProcessTriple(), target.name, target.features, {},
                                                       llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                                       llvm::CodeGenOptLevel::Less));
  }
  return *machine;
}

llvm::Function& declare_kernel(llvm::Module& module, const CpuTarget& target) {
  llvm::Type* pointer = llvm::PointerType::getUnqual(module.getContext());
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(module.getContext()), {pointer, pointer}, false);
  llvm::Function& function = *llvm::Function::Create(type, llvm::Function::ExternalLinkage, kKernelSymbol, module);
  function.setDoesNotThrow();
  function.addFnAttr("prefer-vector-width", std::to_string(8 * target.register_bytes));
  return function;
}

}  // namespace

std::string compile_object(const ir::Kernel& kernel, const CpuTarget& target) {
  check_kernel(kernel);
  llvm::TargetMachine& machine = machine_for(target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernel", context);
  module.setTargetTriple(machine.getTargetTriple().str());
  module.setDataLayout(machine.createDataLayout());
  llvm::Function& function = declare_kernel(module, target);
  emit_loop_nest(kernel, target, function);

  // The back end would end the process on bad IR.
  std::string problems;
  if (llvm::raw_string_ostream stream(problems); llvm::verifyFunction(function, &stream)) {
    throw internal_error("Generated bad code: {}for this {}", problems, to_string(kernel));
  }

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile)) {
    throw internal_error("LLVM cannot write object files for this machine");
  }
  passes.run(module);
  return std::string(object);
}

std::string compiler_identity(const CpuTarget& target) {
  return fmt::format("{} LLVM {} {} {} {} {} {} {}\n", TENSORMILL_GENERATOR_HASH, LLVM_VERSION_STRING, LLVM_HOST_TRIPLE,
                     target.name, target.features, target.register_bytes, target.lanes, static_cast<int>(target.masks));
}

}  // namespace tensormill::codegen
