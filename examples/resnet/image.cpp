#include "image.h"

#include <libexif/exif-data.h>
#include <sinter/sinter.h>
#include <stb/stb_image.h>

#include <memory>

namespace resnet {
namespace {

namespace sn = sinter;

/// From 1, upright, to 8.
int orientation_of(const std::filesystem::path& path) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_file(path.c_str()), exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return 1;
  const int value = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

}  // namespace

sn::Tensor load_image(const std::filesystem::path& path) {
  int width = 0;
  int height = 0;
  stbi_uc* pixels = stbi_load(path.c_str(), &width, &height, nullptr, 3);
  if (pixels == nullptr)
    throw sn::Error("cannot read the image '" + path.string() + "': " + stbi_failure_reason());
  const sn::Tensor rows = sn::wrap_memory(pixels, sn::u8, {height, width, 3},
                                          {.release = [pixels] { stbi_image_free(pixels); }});
  const int orientation = orientation_of(path) - 1;
  sn::Tensor image = sn::permute(rows.to(sn::default_device()),
                                 orientation < 4 ? sn::Axes{2, 0, 1} : sn::Axes{2, 1, 0});
  if (orientation % 4 == 1 || orientation % 4 == 2) image = sn::flip(image, 2);
  return orientation % 4 >= 2 ? sn::flip(image, 1) : image;
}

sn::Tensor as_input(const sn::Tensor& image) {
  constexpr int side = 224;
  constexpr int side_before_crop = 235;
  const sn::Dim shorter = sn::min(image.shape(1), image.shape(2));
  const sn::Dim height = image.shape(1) * side_before_crop / shorter;
  const sn::Dim width = image.shape(2) * side_before_crop / shorter;
  sn::Tensor x = sn::interpolate(
      sn::expand_dims(image / 255, 0),
      {.size = {height, width}, .mode = sn::Interpolation::cubic, .antialias = true});
  x = sn::narrow(sn::narrow(x, 2, (height - side + 1) / 2, side), 3, (width - side + 1) / 2, side);
  return (sn::clip(x, 0, 1) - sn::tensor({0.485F, 0.456F, 0.406F}, {3, 1, 1})) /
         sn::tensor({0.229F, 0.224F, 0.225F}, {3, 1, 1});
}

}  // namespace resnet
