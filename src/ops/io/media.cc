// Decoding and encoding images and sound.
#include <algorithm>

#include "base/tensor_rows.h"
#include "formats/media/images.h"
#include "formats/media/wav.h"
#include "ops/array/rows.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

const std::string& contents_of(const KernelContext& op) { return *op.input(0).data<std::string>(); }

int int_attr(const OpContext& op, std::string_view name) {
  return static_cast<int>(std::clamp<int64_t>(op.attr<int64_t>(name), INT32_MIN, INT32_MAX));
}

Shape image_shape(const Inference& op) {
  op.input(0).with_rank(0);
  const int channels = int_attr(op, "channels");
  if (channels < 0 || channels > 4) throw invalid_argument("An image has from 1 to 4 channels, not {}", channels);
  return {kUnknown, kUnknown, channels == 0 ? kUnknown : channels};
}

JpegDecoding jpeg_options(const OpContext& op) {
  const int ratio = int_attr(op, "ratio");
  if (ratio != 1 && ratio != 2 && ratio != 4 && ratio != 8)
    throw invalid_argument("The ratio must be 1, 2, 4 or 8, not {}", ratio);
  return {.channels = int_attr(op, "channels"),
          .ratio = ratio,
          .fancy_upscaling = op.attr<bool>("fancy_upscaling"),
          .accurate_dct = op.attr<std::string>("dct_method") == "INTEGER_ACCURATE",
          .least_fraction = op.attr<bool>("try_recover_truncated") ? op.attr<float>("acceptable_fraction") : 1};
}

// As in TensorFlow, each decoder takes every format, since collections of images have their misnamed files.
Tensor decode_image(std::string_view file, const JpegDecoding& options, DType dtype = DType::kUInt8) {
  const ImageFormat format = format_of_image(file);
  if (format == ImageFormat::kPng) return decode_png(file, options.channels, dtype);
  if (dtype != DType::kUInt8) throw invalid_argument("Only a PNG image can be decoded as {}", to_string(dtype));
  if (format == ImageFormat::kJpeg) return decode_jpeg(file, options);
  if (format == ImageFormat::kBmp) return decode_bmp(file, options.channels);
  const Tensor frames = decode_gif(file);
  if (frames.dims()[0] != 1 || options.channels % 3 != 0) {
    throw invalid_argument("Got a GIF of {} frames and 3 channels: decode it with decode_gif", frames.dims()[0]);
  }
  return frames.reshaped({frames.dims()[1], frames.dims()[2], 3});
}

// Samples span their dtype's range, or [0, 1] for floats.
Tensor decode_any_image(KernelContext& op) {
  const std::string_view file = contents_of(op);
  const DType dtype = op.attr<DType>("dtype");
  const ImageFormat format = format_of_image(file);
  const bool is_deep = format == ImageFormat::kPng && dtype != DType::kUInt8;
  Tensor image;
  if (format == ImageFormat::kGif) {
    if (int_attr(op, "channels") % 3 != 0) throw invalid_argument("A GIF has 3 channels");
    image = decode_gif(file);
    if (!op.attr<bool>("expand_animations")) image = unstack(image).at(0);
  } else {
    image = decode_image(file, {.channels = int_attr(op, "channels")}, is_deep ? DType::kUInt16 : DType::kUInt8);
  }
  if (image.dtype() == dtype) return image;
  const Tensor samples = converted(image, DType::kFloat32);
  const float scale = dtype == DType::kUInt16 ? 256.0F : 1.0F / (is_deep ? UINT16_MAX : UINT8_MAX);
  for (float& sample : samples.elements<float>()) sample *= scale;
  return converted(samples, dtype);
}

Tensor cropped(const Tensor& image, const Dims& window) {
  const auto [top, left, height, width] = std::tie(window[0], window[1], window[2], window[3]);
  const Dims& dims = image.dims();
  if (top < 0 || left < 0 || height < 1 || width < 1 || top + height > dims[0] || left + width > dims[1]) {
    throw invalid_argument("The crop window {} does not fit an image of shape {}", to_string(window), to_string(dims));
  }
  const Tensor result(image.dtype(), {height, width, dims[2]});
  for (int64_t y = 0; y < height; ++y) {
    copy_elements(image, ((top + y) * dims[1] + left) * dims[2], result, y * width * dims[2], width * dims[2]);
  }
  return result;
}

Tensor write_jpeg(KernelContext& op) {
  const auto& format = op.attr<std::string>("format");
  if (const int64_t channels = op.input(0).dims()[2]; !format.empty() && channels != (format == "rgb" ? 3 : 1)) {
    throw invalid_argument("The format '{}' does not suit {} channels", format, channels);
  }
  return Tensor::scalar(encode_jpeg(op.input(0), {.quality = int_attr(op, "quality"),
                                                  .progressive = op.attr<bool>("progressive"),
                                                  .optimize_size = op.attr<bool>("optimize_size"),
                                                  .chroma_downsampling = op.attr<bool>("chroma_downsampling"),
                                                  .density_in_inches = op.attr<std::string>("density_unit") != "cm",
                                                  .x_density = int_attr(op, "x_density"),
                                                  .y_density = int_attr(op, "y_density"),
                                                  .xmp_metadata = op.attr<std::string>("xmp_metadata")}));
}

// Missing frames are silent, and missing channels repeat the last.
std::vector<Tensor> read_wav(KernelContext& op) {
  const auto [samples, rate] = decode_wav(contents_of(op));
  const auto [frames, channels] = std::tie(samples.dims()[0], samples.dims()[1]);
  const Shape& wanted = op.output_shape(0);
  const Dims dims{wanted[0] == kUnknown ? frames : wanted[0], wanted[1] == kUnknown ? channels : wanted[1]};
  const Tensor result = Tensor::filled(DType::kFloat32, dims, 0);
  for (int64_t frame = 0; frame < std::min(frames, dims[0]); ++frame) {
    for (int64_t channel = 0; channel < dims[1]; ++channel) {
      result.data<float>()[frame * dims[1] + channel] =
          samples.data<float>()[frame * channels + std::min(channel, channels - 1)];
    }
  }
  return {result, Tensor::scalar(rate)};
}

void define_ops(OpRegistry& registry) {
  const auto decoder = [&](const std::string& name) -> OpDef& {
    return registry.op(name).input("contents: string").no_gradient();
  };
  const auto jpeg_decoder = [&](const std::string& name) -> OpDef& {
    return decoder(name)
        .output("image: uint8")
        .attr("channels: int", int64_t{0})
        .attr("ratio: int", int64_t{1})
        .attr("fancy_upscaling: bool", true)
        .attr("try_recover_truncated: bool", false)
        .attr("acceptable_fraction: float", 1.0)
        .attr("dct_method: string", "");
  };
  const auto encoded_shape = [](const Inference& op) {
    op.input(0).with_rank(3);
    return Shape::scalar();
  };

  jpeg_decoder("DecodeJpeg").shape(image_shape).kernel([](KernelContext& op) {
    return decode_image(contents_of(op), jpeg_options(op));
  });

  jpeg_decoder("DecodeAndCropJpeg")
      .known_input("crop_window: int32")
      .shape([](const Inference& op) {
        merge(op.input(1), Shape{4});
        const Dims window = op.integers(1).value_or(Dims(4, kUnknown));
        return merge(image_shape(op), {window[2], window[3], kUnknown});
      })
      .kernel([](KernelContext& op) {
        return cropped(decode_image(contents_of(op), jpeg_options(op)), op.input(1).integers());
      });

  decoder("ExtractJpegShape")
      .output("image_shape: output_type")
      .attr("output_type", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) {
        op.input(0).with_rank(0);
        return Shape{3};
      })
      .kernel([](KernelContext& op) {
        return Tensor::of_integers(op.attr<DType>("output_type"), jpeg_shape(contents_of(op)));
      });

  decoder("DecodePng")
      .output("image: dtype")
      .attr("channels: int", int64_t{0})
      .attr("dtype", {DType::kUInt8, DType::kUInt16}, DType::kUInt8)
      .shape(image_shape)
      .kernel([](KernelContext& op) {
        return decode_image(contents_of(op), {int_attr(op, "channels")}, op.attr<DType>("dtype"));
      });

  decoder("DecodeImage")
      .output("image: dtype")
      .attr("channels: int", int64_t{0})
      .attr("dtype", {DType::kUInt8, DType::kUInt16, DType::kFloat32}, DType::kUInt8)
      .attr("expand_animations: bool", true)
      .shape([](const Inference& op) {
        const Shape still = image_shape(op);
        return op.attr<bool>("expand_animations") ? Shape() : still;
      })
      .kernel(decode_any_image);

  decoder("DecodeBmp")
      .output("image: uint8")
      .attr("channels: int", int64_t{0})
      .shape(image_shape)
      .kernel([](KernelContext& op) { return decode_image(contents_of(op), {int_attr(op, "channels")}); });

  decoder("DecodeGif")
      .output("image: uint8")
      .shape([](const Inference& op) {
        op.input(0).with_rank(0);
        return Shape{kUnknown, kUnknown, kUnknown, 3};
      })
      .kernel([](KernelContext& op) {
        if (format_of_image(contents_of(op)) == ImageFormat::kGif) return decode_gif(contents_of(op));
        const Tensor image = decode_image(contents_of(op), {3});
        return image.reshaped({1, image.dims()[0], image.dims()[1], 3});
      });

  registry.op("EncodeJpeg")
      .input("image: uint8")
      .output("contents: string")
      .attr("format: string", "")
      .attr("quality: int", int64_t{95})
      .attr("progressive: bool", false)
      .attr("optimize_size: bool", false)
      .attr("chroma_downsampling: bool", true)
      .attr("density_unit: {in, cm}", "in")
      .attr("x_density: int", int64_t{300})
      .attr("y_density: int", int64_t{300})
      .attr("xmp_metadata: string", "")
      .shape(encoded_shape)
      .kernel(write_jpeg)
      .no_gradient();

  registry.op("EncodeJpegVariableQuality")
      .input("images: uint8")
      .input("quality: int32")
      .output("contents: string")
      .shape([=](const Inference& op) { return merge(encoded_shape(op), op.input(1)); })
      .kernel(
          [](KernelContext& op) { return Tensor::scalar(encode_jpeg(op.input(0), {*op.input(1).data<int32_t>()})); })
      .no_gradient();

  registry.op("EncodePng")
      .input("image: T")
      .output("contents: string")
      .attr("compression: int", int64_t{-1})
      .attr("T", {DType::kUInt8, DType::kUInt16}, DType::kUInt8)
      .shape(encoded_shape)
      .kernel([](KernelContext& op) { return Tensor::scalar(encode_png(op.input(0), int_attr(op, "compression"))); })
      .no_gradient();

  decoder("DecodeWav")
      .output("audio: float")
      .output("sample_rate: int32")
      .attr("desired_channels: int", int64_t{-1})
      .attr("desired_samples: int", int64_t{-1})
      .shape([](const Inference& op) {
        return std::vector{Shape{op.attr<int64_t>("desired_samples"), op.attr<int64_t>("desired_channels")},
                           op.input(0).with_rank(0)};
      })
      .kernel(read_wav);

  registry.op("EncodeWav")
      .input("audio: float")
      .input("sample_rate: int32")
      .output("contents: string")
      .shape([](const Inference& op) {
        op.input(0).with_rank(2);
        return op.input(1).with_rank(0);
      })
      .kernel([](KernelContext& op) { return Tensor::scalar(encode_wav({op.input(0), *op.input(1).data<int32_t>()})); })
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
