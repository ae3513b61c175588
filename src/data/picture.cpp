#include <png.h>
#include <turbojpeg.h>

#include "onnxcut/base/error.h"
#include "onnxcut/data/files.h"
#include "onnxcut/tensor/movement.h"

namespace onnxcut {
namespace {

constexpr std::string_view png_magic = "\x89PNG", jpeg_magic = "\xff\xd8\xff";

std::string pixel_buffer(int64_t height, int64_t width, int64_t channels) {
  if (static_cast<size_t>(height * width) > max_picture_pixels) {
    throw InputError("its ", width, " x ", height, " pixels are more than the limit of ", max_picture_pixels);
  }
  std::string pixels(height * width * channels, '\0');
  return pixels;
}

Tensor parse_png(std::string_view bytes) {
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> cleanup(&image, png_image_free);
  const auto check = [&image](int done) {
    if (done == 0) throw InputError("it is a damaged PNG picture: ", printable(image.message));
  };
  check(png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()));
  // Without an alpha channel, libpng would blend transparent pixels with a background.
  image.format = PNG_FORMAT_RGBA;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  const int64_t height = image.height, width = image.width;
  std::string pixels = pixel_buffer(height, width, 4);
  check(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr));
  return gathered(Tensor(DType::UInt8, {height, width, 4}, std::move(pixels)), 2, {0, 1, 2});
}

Tensor parse_jpeg(std::string_view bytes) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> decoder(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  const auto check = [&decoder](int status) {
    if (status != 0) throw InputError("it is a JPEG picture that we cannot decode: ", tj3GetErrorStr(decoder.get()));
  };
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  check(tj3DecompressHeader(decoder.get(), data, bytes.size()));
  const int64_t height = tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT), width = tj3Get(decoder.get(), TJPARAM_JPEGWIDTH);
  if (height <= 0 || width <= 0) throw InputError("it is a JPEG file without a picture");
  std::string pixels = pixel_buffer(height, width, 3);
  check(
      tj3Decompress8(decoder.get(), data, bytes.size(), reinterpret_cast<unsigned char*>(pixels.data()), 0, TJPF_RGB));
  return {DType::UInt8, {height, width, 3}, std::move(pixels)};
}

}  // namespace

bool is_picture(std::string_view bytes) { return bytes.starts_with(png_magic) || bytes.starts_with(jpeg_magic); }

Tensor parse_picture(std::string_view bytes) {
  return bytes.starts_with(png_magic) ? parse_png(bytes) : parse_jpeg(bytes);
}

}  // namespace onnxcut
