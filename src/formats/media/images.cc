#include "formats/media/images.h"

#include <gif_lib.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "formats/little_endian.h"

namespace tensormill {
namespace {

constexpr int64_t kMostSamples = int64_t{1} << 30;

int read_gif_bytes(GifFileType* gif, GifByteType* bytes, int wanted) {
  auto& rest = *static_cast<std::string_view*>(gif->UserData);
  const size_t count = rest.copy(reinterpret_cast<char*>(bytes), wanted);
  rest.remove_prefix(count);
  return static_cast<int>(count);
}

// Paints a frame over what the canvas holds.
void paint_frame(GifFileType& gif, int index, uint8_t* canvas) {
  const SavedImage& frame = gif.SavedImages[index];
  const GifImageDesc& place = frame.ImageDesc;
  const ColorMapObject* colors = place.ColorMap != nullptr ? place.ColorMap : gif.SColorMap;
  GraphicsControlBlock control{};
  DGifSavedExtensionToGCB(&gif, index, &control);
  for (int64_t y = 0; y < std::min(place.Height, gif.SHeight - place.Top); ++y) {
    for (int64_t x = 0; x < std::min(place.Width, gif.SWidth - place.Left); ++x) {
      const int color = frame.RasterBits[y * place.Width + x];
      if (color == control.TransparentColor) continue;
      if (colors == nullptr || color >= colors->ColorCount)
        throw invalid_argument("Invalid GIF data: no color {}", color);
      std::memcpy(canvas + ((place.Top + y) * gif.SWidth + place.Left + x) * 3, &colors->Colors[color], 3);
    }
  }
}

}  // namespace

ImageFormat format_of_image(std::string_view file) {
  if (file.starts_with("\xff\xd8\xff")) return ImageFormat::kJpeg;
  if (file.starts_with("\x89PNG")) return ImageFormat::kPng;
  if (file.starts_with("GIF8")) return ImageFormat::kGif;
  if (file.starts_with("BM")) return ImageFormat::kBmp;
  throw invalid_argument("Expected a JPEG, PNG, GIF or BMP image, but got {} bytes of something else", file.size());
}

Tensor blank_image(DType dtype, const Dims& dims) {
  if (element_count(dims) > kMostSamples) {
    throw invalid_argument("An image of shape {} is over the limit of 2**30 samples", to_string(dims));
  }
  return {dtype, dims};
}

Tensor decode_gif(std::string_view file) {
  int status = 0;
  const auto close = [](GifFileType* gif) { DGifCloseFile(gif, nullptr); };
  const std::unique_ptr<GifFileType, decltype(close)> gif(DGifOpen(&file, read_gif_bytes, &status));
  if (!gif || DGifSlurp(gif.get()) != GIF_OK) {
    const char* reason = GifErrorString(gif ? gif->Error : status);
    throw invalid_argument("Invalid GIF data: {}", reason != nullptr ? reason : "it is damaged");
  }
  const Tensor frames = blank_image(DType::kUInt8, {gif->ImageCount, gif->SHeight, gif->SWidth, 3});
  const size_t frame_bytes = size_t{3} * gif->SHeight * gif->SWidth;
  for (int index = 0; index < gif->ImageCount; ++index) {
    uint8_t* const canvas = frames.data<uint8_t>() + index * frame_bytes;
    index == 0 ? std::memset(canvas, 0, frame_bytes) : std::memcpy(canvas, canvas - frame_bytes, frame_bytes);
    paint_frame(*gif, index, canvas);
  }
  return frames;
}

Tensor decode_bmp(std::string_view file, int channels) {
  constexpr size_t kHeaderBytes = 34;
  if (file.size() < kHeaderBytes) throw invalid_argument("Invalid BMP data: the header is cut short");
  const auto field = [&](size_t at) -> int64_t { return static_cast<int32_t>(number_at<uint32_t>(file.data() + at)); };
  const int64_t start = field(10);
  const int64_t width = field(18);
  const int64_t height = std::abs(field(22));
  const int64_t bits = field(26) >> 16;
  const int64_t stored = bits / 8;
  const bool is_raw = field(30) == 0 || (field(30) == 3 && bits == 32);
  if (!is_raw || (bits != 8 && bits != 24 && bits != 32)) {
    throw invalid_argument("Only uncompressed BMP images of 8, 24 or 32 bits are supported");
  }
  if (channels != 0 && channels != stored)
    throw invalid_argument("The BMP image has {} channels, not {}", stored, channels);
  const Tensor image = blank_image(DType::kUInt8, {height, width, stored});
  const int64_t pitch = (width * stored + 3) / 4 * 4;
  if (image.size() == 0 || start < 0 || start + pitch * (height - 1) + width * stored > std::ssize(file)) {
    throw invalid_argument("Invalid BMP data: the pixels are cut short");
  }
  for (int64_t y = 0; y < height; ++y) {
    uint8_t* const row = image.data<uint8_t>() + y * width * stored;
    std::memcpy(row, file.data() + start + pitch * (field(22) < 0 ? y : height - 1 - y), width * stored);
    for (int64_t x = 0; stored > 1 && x < width; ++x) std::swap(row[x * stored], row[x * stored + 2]);
  }
  return image;
}

}  // namespace tensormill
