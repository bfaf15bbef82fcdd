// The bytes of tensors in a checkpoint's data files. Memory beyond the tensors themselves does not grow with their
// size, but for strings.
#pragma once

#include <string_view>

#include "base/file_system.h"
#include "base/tensor.h"
#include "formats/checkpoint/index.h"

namespace tensormill {

// Throws kUnimplemented for a dtype that checkpoints cannot hold.
void check_storable(std::string_view name, DType dtype);

// The checksum is that of the bytes written, even if another step is updating the numbers.
StoredBytes append_to_shard(OutputFile& shard, const Tensor& tensor);

// Throws kDataLoss, naming the tensor and the file, if the bytes are not those that the entry describes.
Tensor read_from_shard(const InputFile& shard, std::string_view name, const CheckpointEntry& entry);

// Throws as reading would if the file is too short for the bytes.
void check_within_shard(const InputFile& shard, const StoredBytes& bytes);

}  // namespace tensormill
