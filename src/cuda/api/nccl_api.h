// NCCL 2.
#pragma once

#include <cstddef>

#include "cuda/api/driver_api.h"

namespace tensormill::cuda {

using ncclComm_t = struct ncclComm*;

enum ncclResult_t : int { ncclSuccess = 0 };
enum ncclRedOp_t : int { ncclSum = 0, ncclProd = 1, ncclMax = 2, ncclMin = 3 };

enum ncclDataType_t : int {
  ncclInt8 = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat16 = 6,
  ncclFloat32 = 7,
  ncclFloat64 = 8,
  ncclBfloat16 = 9,
};

struct NcclApi {
  Library library;

  Function<const char*(ncclResult_t)> ncclGetErrorString{library, "ncclGetErrorString"};
  Function<ncclResult_t(ncclComm_t*, int, const int*)> ncclCommInitAll{library, "ncclCommInitAll"};
  Function<ncclResult_t()> ncclGroupStart{library, "ncclGroupStart"};
  Function<ncclResult_t()> ncclGroupEnd{library, "ncclGroupEnd"};
  Function<ncclResult_t(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, CUstream)> ncclAllReduce{
      library, "ncclAllReduce"};
};

// The first call loads the library.
const NcclApi& nccl_api();

Error failure(ncclResult_t status, const char* call);

}  // namespace tensormill::cuda
