#include "compiler/codegen/sleef_calls.h"

#include <fmt/core.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include "compiler/codegen/vector_memory.h"

namespace tensormill::codegen {

llvm::Value* call_sleef(Builder& builder, const CpuTarget& target, ir::Fn fn, std::span<llvm::Value* const> operands) {
  llvm::Type* element = operands[0]->getType()->getScalarType();
  const int width = 8 * target.register_bytes / static_cast<int>(element->getScalarSizeInBits());
  llvm::Type* type = llvm::FixedVectorType::get(element, width);
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      fmt::format("Sleef_{}{}{}_u{}", name_of(fn), element->isFloatTy() ? 'f' : 'd', width,
                  fn == ir::Fn::kErfc ? 15 : 10),
      llvm::FunctionType::get(type, llvm::SmallVector<llvm::Type*>(operands.size(), type), /*isVarArg=*/false));

  const auto call = [&](auto argument_of) -> llvm::Value* {
    llvm::SmallVector<llvm::Value*> arguments;
    for (llvm::Value* operand : operands) arguments.push_back(argument_of(operand));
    llvm::CallInst* result = builder.CreateCall(callee, arguments);
    result->setDoesNotAccessMemory();
    result->setDoesNotThrow();
    return result;
  };
  if (!operands[0]->getType()->isVectorTy()) {
    return builder.CreateExtractElement(call([&](auto* x) { return builder.CreateVectorSplat(width, x); }),
                                        uint64_t{0});
  }
  llvm::SmallVector<llvm::Value*> parts;
  for (int begin = 0; begin < target.lanes; begin += width) {
    parts.push_back(call([&](auto* x) { return slice(builder, x, begin, width); }));
  }
  return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(builder, parts);
}

}  // namespace tensormill::codegen
