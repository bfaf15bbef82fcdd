#include "compiler/codegen/gpu_compiler.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "compiler/codegen/grid_nest.h"
#include "compiler/codegen/kernel_check.h"
#include "compiler/codegen/llvm_setup.h"

namespace tensormill::codegen {
namespace {

constexpr const char* kTriple = "nvptx64-nvidia-cuda";
constexpr const char* kDataLayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64";

// The driver compiles PTX for any later GPU too. From version 8.1 a kernel may have 32 KB of arguments.
constexpr const char* kPtxVersion = "+ptx81";
std::string processor_for(int capability) {
  return capability >= 90 ? "sm_90" : (capability >= 80 ? "sm_80" : "sm_75");
}

std::unique_ptr<llvm::Module> module_of(const ir::GridKernel& kernel, llvm::LLVMContext& context) {
  for (const ir::GridKernel::Phase& phase : kernel.phases) check_kernel({1, phase.body});
  context.setDiscardValueNames(true);
  auto module = std::make_unique<llvm::Module>("kernel", context);
  module->setTargetTriple(kTriple);
  module->setDataLayout(kDataLayout);
  auto* type = llvm::FunctionType::get(llvm::Type::getVoidTy(context), {llvm::PointerType::getUnqual(context)}, false);
  llvm::Function& function = *llvm::Function::Create(type, llvm::Function::ExternalLinkage, kGridKernelSymbol, *module);
  llvm::Type* words = llvm::ArrayType::get(llvm::Type::getInt8Ty(context), sizeof(int64_t) * kernel.words);
  function.addParamAttr(0, llvm::Attribute::getWithByValType(context, words));
  function.addParamAttr(0, llvm::Attribute::getWithAlignment(context, llvm::Align(8)));
  function.setDoesNotThrow();
  emit_grid_nest(kernel, function);

  // The back end would end the process on bad IR.
  std::string problems;
  if (llvm::raw_string_ostream stream(problems); llvm::verifyFunction(function, &stream)) {
    throw internal_error("Generated bad code for a GPU: {}", problems);
  }
  return module;
}

void annotate(llvm::Function& kernel, const char* key, int value) {
  llvm::LLVMContext& context = kernel.getContext();
  llvm::Constant* number = llvm::ConstantInt::get(llvm::Type::getInt32Ty(context), value);
  kernel.getParent()
      ->getOrInsertNamedMetadata("nvvm.annotations")
      ->addOperand(llvm::MDNode::get(context, {llvm::ValueAsMetadata::get(&kernel), llvm::MDString::get(context, key),
                                               llvm::ValueAsMetadata::get(number)}));
}

void link_libdevice(llvm::Module& module, std::string_view libdevice) {
  if (std::ranges::none_of(module, [](const llvm::Function& f) { return f.getName().starts_with("__nv_"); })) return;
  auto library = llvm::getLazyBitcodeModule({libdevice, "libdevice"}, module.getContext());
  if (!library) throw failed_precondition("Cannot read libdevice: {}", llvm::toString(library.takeError()));
  (*library)->setTargetTriple(kTriple);
  (*library)->setDataLayout(kDataLayout);
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded)) {
    throw internal_error("Cannot link a kernel with libdevice");
  }
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() && function.getName().starts_with("__"))
      function.setLinkage(llvm::Function::InternalLinkage);
  }
}

}  // namespace

std::string grid_kernel_ir(const ir::GridKernel& kernel) {
  llvm::LLVMContext context;
  std::string text;
  llvm::raw_string_ostream(text) << *module_of(kernel, context);
  return text;
}

std::string compile_ptx(const ir::GridKernel& kernel, int capability, std::string_view libdevice) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = module_of(kernel, context);
  llvm::Function& function = *module->getFunction(kGridKernelSymbol);
  annotate(function, "kernel", 1);
  annotate(function, "maxntidx", ir::kBlockThreads);
  link_libdevice(*module, libdevice);
  // Denormals are flushed, as on the CPU.
  function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
  module->addModuleFlag(llvm::Module::Override, "nvvm-reflect-ftz", 1);

  const std::unique_ptr<llvm::TargetMachine> machine(llvm_target(kTriple).createTargetMachine(
      kTriple, processor_for(capability), kPtxVersion, {}, std::nullopt, std::nullopt, llvm::CodeGenOptLevel::Less));
  llvm::SmallString<0> ptx;
  {
    llvm::raw_svector_ostream stream(ptx);
    llvm::legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile)) {
      throw internal_error("LLVM cannot write PTX");
    }
    passes.run(*module);
  }
  return std::string(ptx);
}

}  // namespace tensormill::codegen
