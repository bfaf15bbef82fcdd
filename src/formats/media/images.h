// Image files in memory. An image is a tensor [height, width, channels]. Any thread may call these.
//
// A damaged file, or one of more than 2**30 samples, is an InvalidArgument error.
#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

namespace tensormill {

enum class ImageFormat : uint8_t { kJpeg, kPng, kGif, kBmp };

// By its first bytes.
ImageFormat format_of_image(std::string_view file);

// Uninitialised pixels for a decoder, if they are within the limit.
Tensor blank_image(DType dtype, const Dims& dims);

// `channels` is 0 for as many as the file has.

struct JpegDecoding {
  int channels = 0;
  int ratio = 1;  // Shrinks the image by 1, 2, 4 or 8.
  bool fancy_upscaling = true;
  bool accurate_dct = false;
  float least_fraction = 1;  // Of the rows that a truncated file must have. The others are black.
};
Tensor decode_jpeg(std::string_view file, const JpegDecoding& options);
Dims jpeg_shape(std::string_view file);

struct JpegEncoding {
  int quality = 95;
  bool progressive = false;
  bool optimize_size = false;
  bool chroma_downsampling = true;
  bool density_in_inches = true;
  int x_density = 300;
  int y_density = 300;
  std::string xmp_metadata;
};
std::string encode_jpeg(const Tensor& image, const JpegEncoding& options);

// Both take uint8 or uint16.
Tensor decode_png(std::string_view file, int channels, DType dtype);
std::string encode_png(const Tensor& image, int compression = -1);

// Gives [frames, height, width, 3].
Tensor decode_gif(std::string_view file);

Tensor decode_bmp(std::string_view file, int channels);

}  // namespace tensormill
