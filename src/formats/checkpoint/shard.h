// The bytes of tensors in a checkpoint's data files. Memory beyond the tensors themselves does not grow with their
// size, but for strings.
#pragma once

#include <string_view>

#include "base/file_system.h"
#include "base/tensor.h"
#include "formats/checkpoint/index.h"

namespace tensormill {

// The other functions take only these.
inline bool is_storable(DType dtype) { return kPlainTypes.contains(dtype) || dtype == DType::kString; }

// The checksum is that of the bytes written, even if another step is updating the numbers.
StoredBytes append_to_shard(OutputFile& shard, const Tensor& tensor);

// Throws kDataLoss, naming the tensor and the file, if the bytes are not those that the entry describes.
Tensor read_from_shard(const InputFile& shard, std::string_view name, const CheckpointEntry& entry);

}  // namespace tensormill
