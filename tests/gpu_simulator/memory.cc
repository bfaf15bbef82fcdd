#include "gpu_simulator/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace tensormill::simulator {
namespace {

constexpr size_t kPoisonBytes = 1 << 20;

int make_poison_file() {
  std::vector<std::byte> bytes(kPoisonBytes);
  poison(bytes);
  const int file = memfd_create("poison", MFD_CLOEXEC);
  if (write(file, bytes.data(), bytes.size()) != std::ssize(bytes)) throw internal_error("Cannot make poisoned pages");
  return file;
}

// Private views of one small file, so that only the pages that are written cost anything.
std::span<std::byte> map_poisoned(size_t bytes) {
  static const int file = make_poison_file();
  const auto map = [&](std::byte* at, size_t size, int flags) {
    void* const pages = mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE | flags, file, 0);
    if (pages == MAP_FAILED) throw resource_exhausted("The host cannot map {} bytes for a simulated GPU", bytes);
    return static_cast<std::byte*>(pages);
  };
  std::byte* const begin = map(nullptr, bytes, 0);
  for (size_t at = kPoisonBytes; at < bytes; at += kPoisonBytes) {
    map(begin + at, std::min(kPoisonBytes, bytes - at), MAP_FIXED);
  }
  return {begin, bytes};
}

}  // namespace

void poison(std::span<std::byte> bytes) {
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = i % 2 == 0 ? std::byte{0xf7} : std::byte{0xff};
}

Memory::Memory(int ordinal, size_t capacity) : tag_(0x40 + ordinal), room_(capacity) {}

void* Memory::allocate(size_t bytes) {
  if (bytes == 0) throw internal_error("A GPU cannot allocate zero bytes");
  if (bytes > room_) return nullptr;
  allocations_.push_back(map_poisoned(bytes));
  room_ -= bytes;
  return reinterpret_cast<void*>(tag_ << kTagShift | (allocations_.size() - 1) << kNumberShift);
}

void* Memory::allocate_shared(size_t bytes) {
  const std::span<std::byte> pages = map_poisoned(bytes);
  shared_[reinterpret_cast<uintptr_t>(pages.data())] = pages;
  return pages.data();
}

void Memory::free(void* memory) {
  const auto address = reinterpret_cast<uintptr_t>(memory);
  const auto [pages, offset] = locate(address);
  if (address >> kTagShift != tag_ || pages.empty() || offset != 0) {
    throw internal_error("{} is freed, but is not the start of a live allocation", memory);
  }
  munmap(pages.data(), pages.size());
  room_ += pages.size();
  allocations_[(address - (tag_ << kTagShift)) >> kNumberShift] = {};
}

std::byte* Memory::reach(const void* address, size_t bytes, Use use, size_t alignment) const {
  const auto bits = reinterpret_cast<uintptr_t>(address);
  if ((bits & (alignment - 1)) != 0) throw internal_error("{} is not a multiple of {}", address, alignment);
  const auto [pages, offset] = locate(bits);
  if (offset > pages.size() || bytes > pages.size() - offset) {
    throw internal_error("The {} bytes at {} are not inside a live allocation of this GPU", bytes, address);
  }
  if (detector_ != nullptr) detector_->note(bits, bytes, use);
  return pages.data() + offset;
}

std::pair<std::span<std::byte>, size_t> Memory::locate(uintptr_t address) const {
  if (const size_t number = (address - (tag_ << kTagShift)) >> kNumberShift; number < allocations_.size()) {
    return {allocations_[number], static_cast<uint32_t>(address)};
  }
  const auto below = shared_.lower_bound(address);
  if (below == shared_.end()) return {};
  return {below->second, address - below->first};
}

}  // namespace tensormill::simulator
