#include "compiler/codegen/cpu_compiler.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <memory>

#include "base/error.h"
#include "compiler/codegen/kernel_check.h"
#include "compiler/codegen/llvm_setup.h"
#include "compiler/codegen/loop_nest.h"

namespace tensormill::codegen {
namespace {

// LLVM's back end for one target. It is slow to set up, and serves one thread.
class Backend {
 public:
  explicit Backend(const CpuTarget& target)
      : machine_(llvm_target(llvm::sys::getProcessTriple())
                     .createTargetMachine(llvm::sys::getProcessTriple(), target.name, target.features, {},
                                          llvm::Reloc::PIC_, llvm::CodeModel::Small, llvm::CodeGenOptLevel::Less)) {
    if (machine_->addPassesToEmitFile(passes_, stream_, nullptr, llvm::CodeGenFileType::ObjectFile)) {
      throw internal_error("LLVM cannot write object files for this machine");
    }
  }

  // Each thread keeps its latest.
  static Backend& of(const CpuTarget& target) {
    thread_local std::unique_ptr<Backend> latest;
    if (!latest || latest->machine_->getTargetCPU() != target.name ||
        latest->machine_->getTargetFeatureString() != target.features) {
      latest = std::make_unique<Backend>(target);
    }
    return *latest;
  }

  void prepare(llvm::Module& module) const {
    module.setTargetTriple(machine_->getTargetTriple().str());
    module.setDataLayout(machine_->createDataLayout());
  }

  std::string compile(llvm::Module& module) {
    object_.clear();
    passes_.run(module);
    return std::string(object_);
  }

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::SmallString<0> object_;
  llvm::raw_svector_ostream stream_{object_};
  llvm::legacy::PassManager passes_;
};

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
  Backend& backend = Backend::of(target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernel", context);
  backend.prepare(module);
  llvm::Function& function = declare_kernel(module, target);
  emit_loop_nest(kernel, target, function);

  // The back end would end the process on bad IR.
  std::string problems;
  if (llvm::raw_string_ostream stream(problems); llvm::verifyFunction(function, &stream)) {
    throw internal_error("Generated bad code: {}for this {}", problems, to_string(kernel));
  }
  return backend.compile(module);
}

std::string compiler_identity(const CpuTarget& target) {
  return fmt::format("{} LLVM {} {} {} {} {} {} {}\n", TENSORMILL_GENERATOR_HASH, LLVM_VERSION_STRING, LLVM_HOST_TRIPLE,
                     target.name, target.features, target.register_bytes, target.lanes, static_cast<int>(target.masks));
}

}  // namespace tensormill::codegen
