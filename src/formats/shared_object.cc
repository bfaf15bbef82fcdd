#include "formats/shared_object.h"

#include <elf.h>

#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/file_system.h"

namespace tensormill {
namespace {

void check_within(const InputFile& file, uint64_t offset, uint64_t count, size_t item_size) {
  if (offset > file.size() || count > (file.size() - offset) / item_size) {
    throw data_loss("The library {} is truncated or damaged", file.path());
  }
}

template <typename T>
std::vector<T> read_array(const InputFile& file, uint64_t offset, uint64_t count) {
  check_within(file, offset, count, sizeof(T));
  std::vector<T> items(count);
  file.read(offset, {reinterpret_cast<char*>(items.data()), count * sizeof(T)});
  return items;
}

}  // namespace

std::string linked_names(const std::string& path) {
  const InputFile file(path);
  if (file.size() < sizeof(Elf64_Ehdr)) return {};
  const Elf64_Ehdr header = read_array<Elf64_Ehdr>(file, 0, 1).front();
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return {};

  const auto segments = read_array<Elf64_Phdr>(file, header.e_phoff, header.e_phnum);
  uint64_t address = 0;
  uint64_t size = 0;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD) check_within(file, segment.p_offset, segment.p_filesz, 1);
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const Elf64_Dyn& entry : read_array<Elf64_Dyn>(file, segment.p_offset, segment.p_filesz / sizeof(Elf64_Dyn))) {
      if (entry.d_tag == DT_STRTAB) address = entry.d_un.d_ptr;
      if (entry.d_tag == DT_STRSZ) size = entry.d_un.d_val;
    }
  }
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD || address - segment.p_vaddr >= segment.p_filesz) continue;
    const auto names = read_array<char>(file, segment.p_offset + (address - segment.p_vaddr), size);
    return {names.begin(), names.end()};
  }
  return {};
}

}  // namespace tensormill
