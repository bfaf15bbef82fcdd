// CSV records to columns, for DecodeCSV and CSVDataset alike.
#pragma once

#include <span>
#include <string_view>

#include "ops/family.h"

namespace tensormill::ops {

// It borrows all that it names.
struct CsvFormat {
  std::span<const Tensor> defaults;   // One for each result. An empty one makes its column required.
  std::span<const int64_t> selected;  // The columns that give those results, or none for all.
  std::string_view missing;           // A cell that stands for the default, as an empty one does.
  char delimiter;
  bool has_quotes;
};

// Throws unless these make a format. The shapes and dtypes are those of its defaults.
void check_csv_options(std::span<const Shape> defaults, std::span<const DType> dtypes,
                       std::span<const int64_t> selected, std::string_view delimiter);

// Each column has the shape of the records.
Results<Tensor> decode_csv(const CsvFormat& format, const Tensor& records);

}  // namespace tensormill::ops
