// LevelDB's table files, which map byte strings to byte strings in order. A V2 checkpoint's index is one, and so is all
// of a V1 checkpoint.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/file_system.h"

namespace tensormill {

// Checks each block as it reads it, and throws kDataLoss for a bad one. Any thread may call it.
class TableReader {
 public:
  explicit TableReader(InputFile file);
  TableReader(TableReader&&) noexcept;
  ~TableReader();

  const InputFile& file() const;

  std::optional<std::string> find(std::string_view key) const;
  void for_each(absl::FunctionRef<void(std::string_view key, std::string_view value)> visit) const;

 private:
  class Table;
  std::unique_ptr<Table> table_;
};

using SortedTable = std::map<std::string, std::string>;

std::string encode_table(const SortedTable& table);

}  // namespace tensormill
