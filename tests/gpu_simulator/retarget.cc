// This uses LLVM's C interface, whose headers compile in a tenth of the time.
#include "gpu_simulator/retarget.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>

#include <array>
#include <memory>
#include <string_view>

#include "base/error.h"
#include "compiler/codegen/cpu_compiler.h"
#include "compiler/codegen/gpu_compiler.h"
#include "devices/cpu/jit.h"

namespace tensormill::simulator {
namespace {

static_assert(codegen::kGridKernelSymbol == codegen::kKernelSymbol, "The CPU's linker looks for this name");

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
constexpr size_t kMostSharedBytes = 48 << 10;

template <typename T>
std::unique_ptr<T, void (*)(T*)> own(T* object, void (*dispose)(T*)) {
  return {object, dispose};
}

// Makes a call that returns true and a message if it fails.
template <typename Call>
void require(std::string_view action, Call call) {
  char* message = nullptr;
  const bool failed = call(&message);
  const auto owner = own(message, LLVMDisposeMessage);
  if (failed) throw internal_error("Cannot {} a GPU kernel: {}", action, message);
}

LLVMTargetMachineRef make_host_machine() {
  [[maybe_unused]] static const bool failed = LLVMInitializeNativeTarget() || LLVMInitializeNativeAsmPrinter();
  static const auto triple = own(LLVMGetDefaultTargetTriple(), LLVMDisposeMessage);
  static const auto features = own(LLVMGetHostCPUFeatures(), LLVMDisposeMessage);
  LLVMTargetRef target = nullptr;
  require("find a target for", [&](char** why) { return LLVMGetTargetFromTriple(triple.get(), &target, why); });
  return LLVMCreateTargetMachine(target, triple.get(), "", features.get(), LLVMCodeGenLevelNone, LLVMRelocPIC,
                                 LLVMCodeModelSmall);
}

class Rewriter {
 public:
  explicit Rewriter(LLVMModuleRef module)
      : module_(module),
        context_(LLVMGetModuleContext(module)),
        builder_(own(LLVMCreateBuilderInContext(context_), LLVMDisposeBuilder)) {}

  HostKernel rewrite() && {
    place_shared_arrays();
    for (auto* function = LLVMGetFirstFunction(module_); function; function = LLVMGetNextFunction(function)) {
      if (LLVMIsDeclaration(function)) {
        supply(function);
      } else {
        adapt(function);
      }
    }
    take_arguments_by_address();
    return std::move(kernel_);
  }

 private:
  size_t size_of(LLVMTypeRef type) const { return LLVMStoreSizeOfType(LLVMGetModuleDataLayout(module_), type); }
  LLVMValueRef word(uint64_t value) const { return LLVMConstInt(LLVMInt64TypeInContext(context_), value, false); }

  template <typename Function>
  LLVMValueRef address_of(Function* function) const {
    return LLVMConstIntToPtr(word(reinterpret_cast<uintptr_t>(function)), LLVMPointerTypeInContext(context_, 0));
  }

  void place_shared_arrays() {
    std::vector<LLVMValueRef> arrays;
    for (auto* global = LLVMGetFirstGlobal(module_); global; global = LLVMGetNextGlobal(global)) {
      if (LLVMGetPointerAddressSpace(LLVMTypeOf(global)) == kSharedSpace) arrays.push_back(global);
    }
    std::vector<size_t>& sizes = kernel_.shared_array_bytes;
    size_t total = 0;
    for (LLVMValueRef array : arrays) {
      // It is no better aligned than it asks to be, so an access that counts on more is caught.
      const size_t start = LLVMPreferredAlignmentOfGlobal(LLVMGetModuleDataLayout(module_), array) % 16;
      const size_t bytes = size_of(LLVMGlobalGetValueType(array));
      LLVMValueRef address = word(hardware::shared_array_address(sizes.size()) + start);
      sizes.push_back(start + bytes);
      total += bytes;
      LLVMReplaceAllUsesWith(array, LLVMConstIntToPtr(address, LLVMTypeOf(array)));
      LLVMDeleteGlobal(array);
    }
    if (total > kMostSharedBytes) {
      throw internal_error("A GPU kernel has {} bytes of shared memory, and the most is {}", total, kMostSharedBytes);
    }
  }

  void supply(LLVMValueRef function) {
    size_t length = 0;
    const std::string name = LLVMGetValueName2(function, &length);
    if (LLVMGetFirstUse(function) == nullptr) return;
    if (name == "llvm.nvvm.read.ptx.sreg.tid.x") {
      LLVMReplaceAllUsesWith(function, address_of(hardware::thread_index));
    } else if (name == "llvm.nvvm.read.ptx.sreg.ctaid.x") {
      LLVMReplaceAllUsesWith(function, address_of(hardware::block_index));
    } else if (name == "llvm.nvvm.barrier0") {
      LLVMReplaceAllUsesWith(function, address_of(hardware::barrier));
      kernel_.has_barrier = true;
    } else if (name.starts_with("llvm.nvvm.")) {
      throw unimplemented("The simulator has no {}", name);
    } else if (constexpr std::string_view kPrefix = "__nv_"; name.starts_with(kPrefix)) {
      // The rest is the function's name in libm.
      LLVMSetValueName2(function, name.data() + kPrefix.size(), name.size() - kPrefix.size());
    }
  }

  void adapt(LLVMValueRef function) {
    for (const std::string_view attribute : {"target-cpu", "target-features"}) {
      LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute.data(), attribute.size());
    }
    for (auto* block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block)) {
      for (auto* line = LLVMGetFirstInstruction(block); line; line = LLVMGetNextInstruction(line)) {
        switch (LLVMGetInstructionOpcode(line)) {
          case LLVMLoad: check_access(line, 0, line); break;
          case LLVMStore: check_access(line, 1, LLVMGetOperand(line, 0)); break;
          case LLVMAtomicRMW:
          case LLVMAtomicCmpXchg: check_access(line, 0, LLVMGetOperand(line, 1)); break;
          default: break;
        }
      }
    }
  }

  // Sends the address of an access, which is one of its operands, through the hardware.
  void check_access(LLVMValueRef access, unsigned operand, LLVMValueRef element) {
    LLVMValueRef address = LLVMGetOperand(access, operand);
    const unsigned space = LLVMGetPointerAddressSpace(LLVMTypeOf(address));
    if (space != kGlobalSpace && space != kSharedSpace) return;
    const Use use = LLVMGetInstructionOpcode(access) == LLVMLoad ? Use::kRead : Use::kWrite;
    std::array arguments{address, word(size_of(LLVMTypeOf(element))), word(LLVMGetAlignment(access)),
                         word(static_cast<uint64_t>(use))};
    std::array types{LLVMTypeOf(address), LLVMTypeOf(arguments[1]), LLVMTypeOf(arguments[2]), LLVMTypeOf(arguments[3])};
    LLVMTypeRef signature = LLVMFunctionType(LLVMPointerTypeInContext(context_, 0), types.data(), types.size(), false);
    LLVMValueRef reach =
        space == kGlobalSpace ? address_of(hardware::reach_global) : address_of(hardware::reach_shared);
    LLVMPositionBuilderBefore(builder_.get(), access);
    LLVMSetOperand(access, operand,
                   LLVMBuildCall2(builder_.get(), signature, reach, arguments.data(), arguments.size(), ""));
  }

  void take_arguments_by_address() {
    constexpr std::string_view kByValue = "byval";
    const unsigned kind = LLVMGetEnumAttributeKindForName(kByValue.data(), kByValue.size());
    LLVMValueRef function = LLVMGetNamedFunction(module_, codegen::kGridKernelSymbol.data());
    LLVMAttributeRef by_value = function != nullptr ? LLVMGetEnumAttributeAtIndex(function, 1, kind) : nullptr;
    if (by_value == nullptr) throw internal_error("A GPU module has no kernel that takes its arguments by value");
    kernel_.argument_bytes = size_of(LLVMGetTypeAttributeValue(by_value));
    LLVMRemoveEnumAttributeAtIndex(function, 1, kind);
    LLVMSetFunctionCallConv(function, LLVMCCallConv);
  }

  LLVMModuleRef module_;
  LLVMContextRef context_;
  std::unique_ptr<LLVMOpaqueBuilder, void (*)(LLVMBuilderRef)> builder_;
  HostKernel kernel_;
};

}  // namespace

HostKernel retarget(const std::string& text) {
  thread_local const auto machine = own(make_host_machine(), LLVMDisposeTargetMachine);
  const auto context = own(LLVMContextCreate(), LLVMContextDispose);
  LLVMModuleRef module = nullptr;  // The context owns it.
  require("parse", [&](char** why) {
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRange(text.data(), text.size(), "kernel", true);
    return LLVMParseIRInContext(context.get(), buffer, &module, why);
  });
  require("verify", [&](char** why) { return LLVMVerifyModule(module, LLVMReturnStatusAction, why); });

  HostKernel kernel = Rewriter(module).rewrite();
  LLVMSetTarget(module, own(LLVMGetTargetMachineTriple(machine.get()), LLVMDisposeMessage).get());
  LLVMSetModuleDataLayout(module, own(LLVMCreateTargetDataLayout(machine.get()), LLVMDisposeTargetData).get());

  LLVMMemoryBufferRef buffer = nullptr;
  require("compile", [&](char** why) {
    return LLVMTargetMachineEmitToMemoryBuffer(machine.get(), module, LLVMObjectFile, why, &buffer);
  });
  const auto owner = own(buffer, LLVMDisposeMemoryBuffer);
  const std::string object(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  void* const code = reinterpret_cast<void*>(cpu::load_objects({&object, 1})[0]);
  kernel.thread = reinterpret_cast<decltype(kernel.thread)>(code);
  return kernel;
}

}  // namespace tensormill::simulator
