"""The bytes that tensors and arenas hold. They are counted for the whole process, whatever the device."""

from tensormill import raw_ops

BytesInUse = raw_ops.BytesInUse
BytesLimit = raw_ops.BytesLimit
MaxBytesInUse = raw_ops.MaxBytesInUse
