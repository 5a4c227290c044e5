#include "frontend/data/image/picture.h"

#include <libexif/exif-data.h>

#include <climits>
#include <memory>

#include "graph/support/fail.h"

namespace sinter::data::image {

void check_extents(std::int64_t rows, std::int64_t columns, int depth) {
  if (rows < 1 || columns < 1) fail("it is damaged: it has {} by {} pixels", columns, rows);
  if (rows > INT_MAX / columns / depth) fail("its {} by {} pixels take over 2 GiB", columns, rows);
}

Picture::Picture(std::int64_t rows, std::int64_t columns, int depth)
    : height(static_cast<int>(rows)), width(static_cast<int>(columns)), channels(depth) {
  check_extents(rows, columns, depth);
  memory = ir::allocate_host(rows * columns * depth);
  pixels = static_cast<std::uint8_t*>(memory->address_to_fill());
}

int orientation_in(std::string_view exif) {
  std::string marked;
  if (exif.starts_with("II") || exif.starts_with("MM"))
    exif = marked.append("Exif\0\0", 6).append(exif);
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return 0;
  const int value = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return value >= 1 && value <= 8 ? value - 1 : 0;
}

}  // namespace sinter::data::image
