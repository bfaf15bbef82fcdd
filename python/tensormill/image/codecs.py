"""Image and sound files."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor
from tensormill.image.colors import convert_image_dtype
from tensormill.ops import array
from tensormill.ops.control_flow import cond
from tensormill.ops.random import random_uniform

for _name in [
    "decode_jpeg",
    "decode_and_crop_jpeg",
    "decode_png",
    "decode_gif",
    "decode_bmp",
    "encode_jpeg",
    "extract_jpeg_shape",
]:
    export(f"image.{_name}", f"io.{_name}")(getattr(raw_ops, _name.title().replace("_", "")))
export("image.encode_png")(raw_ops.EncodePng)
export("audio.decode_wav")(raw_ops.DecodeWav)
export("audio.encode_wav")(raw_ops.EncodeWav)


def _starts_with(contents: Any, prefix: bytes, name: str | None = None) -> Tensor:
    return raw_ops.Equal(raw_ops.Substr(contents, 0, len(prefix)), prefix, name=name)


@export("image.is_jpeg", "io.is_jpeg")
def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "is_jpeg", [contents]) as scope:
        return _starts_with(contents, b"\xff\xd8\xff", scope)


@export("image.decode_image", "io.decode_image")
def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """Any format. A GIF gives [frames, height, width, 3], or its first frame without `expand_animations`."""
    if channels not in (None, 0, 1, 3, 4):
        raise ValueError("channels must be in (None, 0, 1, 3, 4)")

    def gif() -> Tensor:
        frames = raw_ops.DecodeGif(contents)
        return convert_image_dtype(frames if expand_animations else array.gather(frames, 0), dtype)

    def png() -> Tensor:
        depth = dtypes.uint8 if dtype == dtypes.uint8 else dtypes.uint16
        return convert_image_dtype(raw_ops.DecodePng(contents, channels or 0, depth), dtype)

    def other() -> Tensor:
        return convert_image_dtype(raw_ops.DecodeJpeg(contents, channels or 0), dtype)

    with name_scope(name, "decode_image", [contents]):
        return cond(_starts_with(contents, b"GIF"), gif, lambda: cond(_starts_with(contents, b"\x89PNG"), png, other))


@export("image.adjust_jpeg_quality")
def adjust_jpeg_quality(image: Any, jpeg_quality: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "adjust_jpeg_quality", [image]):
        image = raw_ops.Identity(image)
        file = raw_ops.EncodeJpegVariableQuality(convert_image_dtype(image, dtypes.uint8, True), jpeg_quality)
        return convert_image_dtype(raw_ops.DecodeJpeg(file), image.dtype)


@export("image.random_jpeg_quality")
def random_jpeg_quality(image: Any, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None) -> Tensor:
    if not 0 <= min_jpeg_quality < max_jpeg_quality <= 100:
        raise ValueError("The JPEG qualities must be in order, and between 0 and 100")
    return adjust_jpeg_quality(image, random_uniform([], min_jpeg_quality, max_jpeg_quality, dtypes.int32, seed))
