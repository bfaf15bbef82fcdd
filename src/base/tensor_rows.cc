#include "base/tensor_rows.h"

#include <algorithm>
#include <utility>

#include "base/device_memory.h"
#include "base/error.h"
#include "base/thread_pool.h"

namespace tensormill {
namespace {

// Less than this is copied sooner than another thread can start on it.
constexpr size_t kLeastBytesForThread = 64 << 10;

// Copies between a tensor and its parts with one request, if all are on one device and the parts are of one size.
bool copy_on_device(const Tensor& whole, std::span<const Tensor> parts, bool fills_whole) {
  if (whole.memory() == nullptr || whole.size() == 0) return false;
  std::vector<DeviceMemory::Copy> copies;
  for (std::byte* place = whole.data<std::byte>(); const Tensor& part : parts) {
    if (part.memory() != whole.memory() || part.size() != parts.front().size()) return false;
    copies.push_back(fills_whole ? DeviceMemory::Copy{place, part.data()} : DeviceMemory::Copy{part.data(), place});
    place += part.bytes();
  }
  whole.memory()->copy(copies, parts.front().bytes());
  return true;
}

}  // namespace

DeviceMemory* first_device_memory(std::span<const Tensor> tensors) {
  const auto found = std::ranges::find_if(tensors, &Tensor::memory);
  return found != tensors.end() ? found->memory() : nullptr;
}

Tensor copy_rows(const Tensor& tensor, int64_t first, int64_t count) {
  Dims dims = tensor.dims();
  dims.front() = count;
  Tensor rows(tensor.dtype(), std::move(dims), tensor.memory());
  if (rows.size() > 0) copy_elements(tensor, first * (rows.size() / count), rows, 0, rows.size());
  return rows;
}

std::vector<Tensor> unstack(const Tensor& tensor) {
  const Dims row_dims(tensor.dims().begin() + 1, tensor.dims().end());
  std::vector<Tensor> rows;
  rows.reserve(tensor.dims().front());
  for (int64_t i = 0; i < tensor.dims().front(); ++i) rows.emplace_back(tensor.dtype(), row_dims, tensor.memory());
  if (copy_on_device(tensor, rows, false)) return rows;
  for (int64_t first = 0; const Tensor& row : rows)
    copy_elements(tensor, std::exchange(first, first + row.size()), row, 0, row.size());
  return rows;
}

std::vector<Tensor> split_rows(const Tensor& tensor, const Dims& lengths) {
  const int64_t rows = tensor.dims().front();
  const auto mismatch = [&] {
    return invalid_argument("The lengths {} do not add up to {}", to_string(lengths), rows);
  };
  std::vector<Tensor> parts;
  int64_t first = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > rows - first) throw mismatch();
    parts.push_back(copy_rows(tensor, first, length));
    first += length;
  }
  if (first != rows) throw mismatch();
  return parts;
}

Tensor join(DType dtype, Dims dims, std::span<const Tensor> parts) {
  Tensor whole(dtype, std::move(dims), first_device_memory(parts));
  if (copy_on_device(whole, parts, true)) return whole;
  const int64_t shares = std::clamp<int64_t>(static_cast<int64_t>(whole.bytes() / kLeastBytesForThread), 1,
                                             whole.memory() == nullptr ? thread_count() : 1);
  parallel_for(shares, [&](int64_t share) {
    int64_t position = 0;
    for (const Tensor& part : parts) {
      // A part goes to the share that it starts in.
      if (part.size() > 0 && position * shares / whole.size() == share)
        copy_elements(part, 0, whole, position, part.size());
      position += part.size();
    }
  });
  return whole;
}

Tensor stack(DType dtype, Dims row_dims, std::span<const Tensor> rows) {
  row_dims.insert(row_dims.begin(), std::ssize(rows));
  return join(dtype, std::move(row_dims), rows);
}

}  // namespace tensormill
