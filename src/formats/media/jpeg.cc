#include <cstdio>
// jpeglib.h needs FILE first.
#include <jpeglib.h>
// And this needs jpeglib.h.
#include <jerror.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "formats/media/images.h"

namespace tensormill {
namespace {

// libjpeg asks that this not return. Its state is freed by the destructors below.
[[noreturn]] void throw_error(j_common_ptr state) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  state->err->format_message(state, text.data());
  throw invalid_argument("Invalid JPEG data: {}", text.data());
}

// Of libjpeg's warnings, only a file that ends early loses pixels.
void handle_warning(j_common_ptr state, int /*level*/) {
  if (state->err->msg_code == JWRN_JPEG_EOF) throw_error(state);
}

jpeg_error_mgr* throwing(jpeg_error_mgr& errors) {
  jpeg_std_error(&errors);
  errors.error_exit = throw_error;
  errors.emit_message = handle_warning;
  return &errors;
}

// A scan of a few bytes can take a pass over the whole image. The limit is that of libjpeg-turbo's own tools.
void limit_scans(j_common_ptr state) {
  constexpr int kMostScans = 500;
  if (reinterpret_cast<j_decompress_ptr>(state)->input_scan_number > kMostScans) {
    throw invalid_argument("Invalid JPEG data: it has more than {} scans", kMostScans);
  }
}

struct Decoder : jpeg_decompress_struct {
  Decoder() : jpeg_decompress_struct{} {
    err = throwing(errors);
    jpeg_create_decompress(this);
    progress = &monitor;
  }
  ~Decoder() { jpeg_destroy_decompress(this); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  void read_header(std::string_view file) {
    jpeg_mem_src(this, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(this, TRUE);
  }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{.progress_monitor = limit_scans};
};

// With jpeg_mem_dest(), an error would leave its caller a pointer to a buffer that libjpeg has outgrown and freed.
struct Destination : jpeg_destination_mgr {
  static Destination& of(j_compress_ptr state) { return *static_cast<Destination*>(state->dest); }

  Destination() : jpeg_destination_mgr{} {
    init_destination = [](j_compress_ptr state) { of(state).grow(); };
    empty_output_buffer = [](j_compress_ptr state) -> boolean {
      of(state).grow();
      return TRUE;
    };
    term_destination = [](j_compress_ptr state) {
      of(state).file.resize(of(state).file.size() - of(state).free_in_buffer);
    };
  }

  void grow() {
    free_in_buffer = std::max<size_t>(file.size(), 4096);
    file.resize(file.size() + free_in_buffer);
    next_output_byte = reinterpret_cast<JOCTET*>(&file[file.size() - free_in_buffer]);
  }

  std::string file;
};

struct Encoder : jpeg_compress_struct {
  Encoder() : jpeg_compress_struct{} {
    err = throwing(errors);
    jpeg_create_compress(this);
    dest = &destination;
  }
  ~Encoder() { jpeg_destroy_compress(this); }
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;

  jpeg_error_mgr errors{};
  Destination destination;
};

// Adobe's files store the inks inverted.
Tensor without_inks(const Tensor& cmyk, bool is_inverted, int channels) {
  const Tensor image(DType::kUInt8, {cmyk.dims()[0], cmyk.dims()[1], channels});
  for (int64_t pixel = 0; pixel < cmyk.size() / 4; ++pixel) {
    const auto light = [&](int ink) {
      const int stored = cmyk.data<uint8_t>()[pixel * 4 + ink];
      return is_inverted ? stored : 255 - stored;
    };
    const std::array rgb{light(0) * light(3) / 255, light(1) * light(3) / 255, light(2) * light(3) / 255};
    for (int channel = 0; channel < channels; ++channel) {
      image.data<uint8_t>()[pixel * channels + channel] =
          channels == 3 ? rgb[channel] : (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2]) / 1000;
    }
  }
  return image;
}

}  // namespace

Dims jpeg_shape(std::string_view file) {
  Decoder decoder;
  decoder.read_header(file);
  return {decoder.image_height, decoder.image_width, decoder.num_components};
}

Tensor decode_jpeg(std::string_view file, const JpegDecoding& options) {
  if (options.channels != 0 && options.channels != 1 && options.channels != 3) {
    throw invalid_argument("A JPEG image has 1 or 3 channels, not {}", options.channels);
  }
  Decoder decoder;
  decoder.read_header(file);
  const int channels = options.channels != 0 ? options.channels : (decoder.num_components == 1 ? 1 : 3);
  const bool has_inks = decoder.num_components == 4;
  decoder.out_color_space = has_inks ? JCS_CMYK : (channels == 1 ? JCS_GRAYSCALE : JCS_RGB);
  decoder.scale_denom = options.ratio;
  decoder.do_fancy_upsampling = options.fancy_upscaling ? TRUE : FALSE;
  decoder.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
  jpeg_calc_output_dimensions(&decoder);
  const Tensor image =
      blank_image(DType::kUInt8, {decoder.output_height, decoder.output_width, decoder.output_components});

  const size_t pitch = size_t{decoder.output_width} * decoder.output_components;
  const auto next_row = [&] { return image.data<uint8_t>() + decoder.output_scanline * pitch; };
  jpeg_start_decompress(&decoder);
  try {
    for (JSAMPROW row = next_row(); decoder.output_scanline < decoder.output_height; row = next_row()) {
      jpeg_read_scanlines(&decoder, &row, 1);
    }
  } catch (const Error&) {
    if (static_cast<double>(decoder.output_scanline) < double{options.least_fraction} * decoder.output_height) throw;
    std::memset(next_row(), 0, (decoder.output_height - decoder.output_scanline) * pitch);
  }
  return has_inks ? without_inks(image, decoder.saw_Adobe_marker != 0, channels) : image;
}

std::string encode_jpeg(const Tensor& image, const JpegEncoding& options) {
  const int64_t height = image.dims()[0];
  const int64_t width = image.dims()[1];
  const int64_t channels = image.dims()[2];
  if ((channels != 1 && channels != 3) || std::max(height, width) > JPEG_MAX_DIMENSION) {
    throw invalid_argument("A JPEG file cannot hold an image of shape {}", to_string(image.dims()));
  }
  if (options.quality < 0 || options.quality > 100)
    throw invalid_argument("The quality must be in [0, 100], not {}", options.quality);

  Encoder encoder;
  encoder.image_height = height;
  encoder.image_width = width;
  encoder.input_components = static_cast<int>(channels);
  encoder.in_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, options.quality, TRUE);
  if (options.progressive) jpeg_simple_progression(&encoder);
  if (!options.chroma_downsampling) encoder.comp_info[0].h_samp_factor = encoder.comp_info[0].v_samp_factor = 1;
  encoder.optimize_coding = options.optimize_size ? TRUE : FALSE;
  encoder.density_unit = options.density_in_inches ? 1 : 2;
  encoder.X_density = options.x_density;
  encoder.Y_density = options.y_density;
  const std::string xmp = std::string("http://ns.adobe.com/xap/1.0/") + '\0' + options.xmp_metadata;
  if (xmp.size() > 65533) throw invalid_argument("A JPEG file cannot hold {} bytes of metadata", xmp.size());

  jpeg_start_compress(&encoder, TRUE);
  if (!options.xmp_metadata.empty()) {
    jpeg_write_marker(&encoder, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(xmp.data()), xmp.size());
  }
  for (int64_t y = 0; y < height; ++y) {
    JSAMPROW row = image.data<uint8_t>() + y * width * channels;
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  return std::move(encoder.destination.file);
}

}  // namespace tensormill
