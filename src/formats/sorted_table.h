// LevelDB's table files, which map byte strings to byte strings in order. A checkpoint's index is one.
#pragma once

#include <map>
#include <string>

#include "base/file_system.h"

namespace tensormill {

using SortedTable = std::map<std::string, std::string>;

// Checks every block, and throws kDataLoss for a bad one.
SortedTable read_table(const InputFile& file);

std::string encode_table(const SortedTable& table);

}  // namespace tensormill
