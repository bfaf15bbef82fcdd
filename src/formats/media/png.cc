#include <absl/cleanup/cleanup.h>
#include <png.h>

#include <array>
#include <vector>

#include "base/error.h"
#include "formats/media/images.h"

namespace tensormill {
namespace {

[[noreturn]] void throw_error(png_structp /*png*/, const char* text) {
  throw invalid_argument("Invalid PNG data: {}", text);
}
void ignore_warning(png_structp /*png*/, const char* /*text*/) {}

void read_bytes(png_structp png, png_bytep bytes, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.copy(reinterpret_cast<char*>(bytes), count) < count) throw_error(png, "the file is cut short");
  rest.remove_prefix(count);
}

void write_bytes(png_structp png, png_bytep bytes, size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(bytes), count);
}

std::vector<png_bytep> rows_of(const Tensor& image) {
  std::vector<png_bytep> rows(image.dims()[0]);
  for (size_t y = 0; y < rows.size(); ++y) rows[y] = image.data<png_byte>() + y * (image.bytes() / rows.size());
  return rows;
}

}  // namespace

Tensor decode_png(std::string_view file, int channels, DType dtype) {
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_error, ignore_warning);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] { png_destroy_read_struct(&png, &info, nullptr); };
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &file, read_bytes);
  png_read_info(png, info);

  const int type = png_get_color_type(png, info);
  const bool has_color = (type & PNG_COLOR_MASK_COLOR) != 0;
  if (channels == 0) {
    const bool has_clear_colors = png_get_valid(png, info, PNG_INFO_tRNS) != 0;
    channels = type == PNG_COLOR_TYPE_PALETTE ? (has_clear_colors ? 4 : 3) : png_get_channels(png, info);
  }
  png_set_expand(png);
  dtype == DType::kUInt16 ? png_set_expand_16(png) : png_set_strip_16(png);
  png_set_swap(png);  // PNG is big-endian.
  channels % 2 == 0 ? png_set_add_alpha(png, 0xffff, PNG_FILLER_AFTER) : png_set_strip_alpha(png);
  if (channels >= 3 && !has_color) png_set_gray_to_rgb(png);
  if (channels < 3 && has_color) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);

  const Tensor image = blank_image(dtype, {png_get_image_height(png, info), png_get_image_width(png, info), channels});
  if (png_get_rowbytes(png, info) * image.dims()[0] != image.bytes()) {
    throw invalid_argument("A PNG image cannot be read with {} channels", channels);
  }
  png_read_image(png, rows_of(image).data());
  return image;
}

std::string encode_png(const Tensor& image, int compression) {
  static constexpr std::array kColorTypes{PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                          PNG_COLOR_TYPE_RGB_ALPHA};
  const Dims& dims = image.dims();
  if (image.size() == 0 || dims[2] > 4 || std::max(dims[0], dims[1]) > PNG_USER_WIDTH_MAX) {
    throw invalid_argument("A PNG file cannot hold an image of shape {}", to_string(dims));
  }
  if (compression < -1 || compression > 9)
    throw invalid_argument("The compression must be in [-1, 9], not {}", compression);
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_error, ignore_warning);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] { png_destroy_write_struct(&png, &info); };
  if (info == nullptr) throw std::bad_alloc();

  std::string file;
  png_set_write_fn(png, &file, write_bytes, [](png_structp) {});
  png_set_compression_level(png, compression);
  png_set_IHDR(png, info, dims[1], dims[0], static_cast<int>(8 * size_of(image.dtype())), kColorTypes[dims[2] - 1],
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  png_set_swap(png);
  png_write_image(png, rows_of(image).data());
  png_write_end(png, nullptr);
  return file;
}

}  // namespace tensormill
