#include "devices/cpu/jit.h"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Memory.h>

#include <algorithm>

#include "base/error.h"
#include "base/memory.h"
#include "compiler/codegen/cpu_compiler.h"

namespace tensormill::cpu {
namespace {

using llvm::sys::Memory;

// One mapping for a batch of kernels: a step's code then shares a few pages, where each kernel would have its own.
class CodePages : public llvm::RuntimeDyld::MemoryManager {
 public:
  explicit CodePages(size_t capacity) {
    std::error_code error;
    block_ = Memory::allocateMappedMemory(capacity, nullptr, Memory::MF_READ | Memory::MF_WRITE, error);
    if (error) throw resource_exhausted("Cannot map memory for compiled kernels: {}", error.message());
  }
  CodePages(const CodePages&) = delete;
  CodePages& operator=(const CodePages&) = delete;
  ~CodePages() override { Memory::releaseMappedMemory(block_); }

  // Makes the pages executable, and keeps them for good.
  void publish() {
    if (const std::error_code error = Memory::protectMappedMemory(block_, Memory::MF_READ | Memory::MF_EXEC)) {
      throw failed_precondition("This process may not execute compiled kernels: {}", error.message());
    }
    block_ = {};
  }

  uint8_t* allocateCodeSection(uintptr_t size, unsigned alignment, unsigned, llvm::StringRef) override {
    const size_t begin = llvm::alignTo(used_, std::max<size_t>(alignment, kAlignment));
    used_ = begin + size;
    return used_ <= block_.allocatedSize() ? static_cast<uint8_t*>(block_.base()) + begin : nullptr;
  }
  // Kernels write no data of their own.
  uint8_t* allocateDataSection(uintptr_t size, unsigned alignment, unsigned id, llvm::StringRef name, bool) override {
    return allocateCodeSection(size, alignment, id, name);
  }
  void registerEHFrames(uint8_t*, uint64_t, size_t) override {}
  void deregisterEHFrames() override {}
  bool finalizeMemory(std::string*) override { return false; }

 private:
  llvm::sys::MemoryBlock block_;
  size_t used_ = 0;
};

// Finds functions in the libraries that we are linked with.
class LinkedLibraries : public llvm::JITSymbolResolver {
 public:
  void lookup(const LookupSet& names, OnResolvedFunction done) override {
    LookupResult found;
    for (const llvm::StringRef name : names) {
      void* address = dlsym(RTLD_DEFAULT, name.str().c_str());
      if (address == nullptr) return done(llvm::createStringError("no library defines " + name));
      found[name] = llvm::JITEvaluatedSymbol::fromPointer(address);
    }
    done(std::move(found));
  }
  llvm::Expected<LookupSet> getResponsibilitySet(const LookupSet&) override { return LookupSet(); }
};

ir::KernelFunction link(const std::string& bytes, CodePages& pages) {
  auto object = llvm::object::ObjectFile::createObjectFile({bytes, "kernel"});
  if (!object) throw internal_error("Cannot read a compiled kernel: {}", llvm::toString(object.takeError()));
  LinkedLibraries libraries;
  llvm::RuntimeDyld linker(pages, libraries);
  linker.loadObject(**object);
  if (!linker.hasError()) linker.resolveRelocations();
  if (linker.hasError()) throw internal_error("Cannot link a compiled kernel: {}", linker.getErrorString().str());
  return reinterpret_cast<ir::KernelFunction>(linker.getSymbolLocalAddress(codegen::kKernelSymbol));
}

}  // namespace

std::vector<ir::KernelFunction> load_objects(std::span<const std::string> objects) {
  // A loaded object is its sections, their padding, and at most a stub for each relocation. Spare pages cost nothing.
  size_t capacity = 0;
  for (const std::string& object : objects) capacity += 3 * object.size();
  CodePages pages(capacity);
  std::vector<ir::KernelFunction> functions;
  for (const std::string& object : objects) functions.push_back(link(object, pages));
  if (!functions.empty()) pages.publish();
  return functions;
}

}  // namespace tensormill::cpu
