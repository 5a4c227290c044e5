#include <png.h>
#include <sinter/data.h>
#include <webp/encode.h>
#include <zlib.h>

#include <cstdio>

// It needs <cstdio> first.
#include <jpeglib.h>

#include "graph/io/file.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"

namespace sinter::data {
namespace {

using namespace tests;
using namespace std::string_literals;

std::string little(std::uint32_t value, int bytes = 4) {
  return {reinterpret_cast<const char*>(&value), static_cast<std::size_t>(bytes)};
}

std::string big(std::uint32_t value) {
  return little(__builtin_bswap32(value));
}

std::string exif_of(char orientation) {
  return "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation + std::string(6, '\0');
}

std::string jpeg_of(std::vector<std::uint8_t> pixels, int width, int height, J_COLOR_SPACE space) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{};
  encoder.err = jpeg_std_error(&errors);
  jpeg_create_compress(&encoder);
  std::string file(1 << 14, '\0');
  auto* start = reinterpret_cast<unsigned char*>(file.data());
  std::size_t size = file.size();
  jpeg_mem_dest(&encoder, &start, &size);
  encoder.image_width = width;
  encoder.image_height = height;
  encoder.input_components = static_cast<int>(pixels.size()) / width / height;
  encoder.in_color_space = space;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, 100, TRUE);
  jpeg_start_compress(&encoder, TRUE);
  for (int y = 0; y < height; ++y) {
    std::uint8_t* row = &pixels[y * pixels.size() / height];
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  return file.substr(0, size);
}

std::string png_of(const void* pixels, unsigned width, unsigned height, unsigned format) {
  png_image image{.version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = format};
  std::string file(1 << 12, '\0');
  std::size_t size = file.size();
  EXPECT_NE(png_image_write_to_memory(&image, file.data(), &size, 0, pixels, 0, nullptr), 0);
  return file.substr(0, size);
}

std::string bmp_of(int width, int height, int bits, int compression, const std::string& table,
                   const std::string& pixels) {
  return "BM" + std::string(8, '\0') + little(54 + table.size()) + little(40) + little(width) +
         little(height) + little(1, 2) + little(bits, 2) + little(compression) +
         std::string(20, '\0') + table + pixels;
}

/// Red and green above blue and white.
const std::string four_colours = "\xFF\0\0\0\xFF\0\0\0\xFF\xFF\xFF\xFF"s;

std::string webp_of_four_colours() {
  std::uint8_t* made = nullptr;
  const std::size_t size = WebPEncodeLosslessRGB(
      reinterpret_cast<const std::uint8_t*>(four_colours.data()), 2, 2, 6, &made);
  std::string file(reinterpret_cast<char*>(made), size);
  WebPFree(made);
  return file;
}

std::map<std::string, std::string> files_of_four_colours() {
  const std::string palette = "\0\0\xFF\0\0\xFF\0\0\xFF\0\0\0\xFF\xFF\xFF\0"s;
  const std::string tga_size = "\0\0\0\0\2\0\2\0"s;
  return {
      {"png", png_of(four_colours.data(), 2, 2, PNG_FORMAT_RGB)},
      {"webp", webp_of_four_colours()},
      {"gif", "GIF89a\2\0\2\0\x81\0\0"s + four_colours + ",\0\0\0\0\2\0\2\0\0\2\3\x44\x34\x05\0;"s},
      {"ppm", "P6 2 # wide\n2\n255\n" + four_colours},
      {"text ppm", "P3\n2 2 7\n7 0 0  0 7 0\n0 0 7  7 7 7"},
      {"bmp", bmp_of(2, 2, 24, 0, "", "\xFF\0\0\xFF\xFF\xFF\0\0\0\0\xFF\0\xFF\0"s)},
      {"bmp from the top", bmp_of(2, -2, 32, 0, "", palette)},
      {"bmp with a palette", bmp_of(2, 2, 4, 0, palette, "\x23\0\0\0\x01"s)},
      {"bmp with runs", bmp_of(2, 2, 4, 2, palette, "\2\x23\0\0\2\x01\0\1"s)},
      {"bmp with masks", bmp_of(2, 2, 16, 3, little(0xF800) + little(0x7E0) + little(0x1F),
                                "\x1F\0\xFF\xFF\0\xF8\xE0\x07"s)},
      {"tga", "\0\0\2\0\0\0\0\0"s + tga_size + "\x18\0\xFF\0\0\xFF\xFF\xFF\0\0\xFF\0\xFF\0"s},
      {"tga with runs and a palette", "\0\1\x09\5\0\4\0\x10"s + tga_size +
                                          "\x08\x20\0\x7C\xE0\x03\x1F\0\xFF\x7F\x80\5\2\6\7\x08"s},
  };
}

class Images : public ReferenceTest {
 protected:
  Tensor loaded(const std::string& contents, const ImageOptions& options) {
    ir::write_file(folder / "picture", contents, ir::Durability::unflushed);
    return load_image(folder / "picture", options);
  }
  Tensor decoded(const std::string& contents, int channels = 3) {
    return loaded(contents, {.channels = channels});
  }
  void add(const std::string& name, const std::string& contents) {
    std::filesystem::create_directories((folder / name).parent_path());
    ir::write_file(folder / name, contents);
  }

  TemporaryFolder folder;
};

TEST_F(Images, EveryFormatGivesTheSamePixelsOrSaysThatItIsCutOff) {
  for (const auto& entry : files_of_four_colours()) {
    const std::string& file = entry.second;
    SCOPED_TRACE(entry.first);
    EXPECT_TRUE(holds(decoded(file, 4), {4, 2, 2},
                      {255, 0, 0, 255, 0, 255, 0, 255, 0, 0, 255, 255, 255, 255, 255, 255}));
    EXPECT_TRUE(holds(decoded(file, 1), {1, 2, 2}, {76, 149, 28, 255}));
    for (std::size_t size = 1; size + 2 < file.size(); ++size)
      EXPECT_TRUE(fails_with([&] { decoded(file.substr(0, size)); }, {"picture", "damaged"}))
          << size;
  }
}

TEST_F(Images, SamplesOfAnyDepthAreScaledToBytes) {
  EXPECT_TRUE(holds(decoded("P5 3 1 65535\n\x80\0\0\xFF\xFF\xFF"s, 1), {1, 1, 3}, {128, 1, 255}));
  EXPECT_TRUE(holds(decoded("P5 2 1 1023\n\x03\xFF\x01\0"s, 1), {1, 1, 2}, {255, 64}));
  EXPECT_TRUE(holds(decoded("P5 3 1 15\n\0\x05\x0F"s, 1), {1, 1, 3}, {0, 85, 255}));
  EXPECT_TRUE(holds(decoded("P4 2 2\n\x80\x40", 1), {1, 2, 2}, {0, 255, 255, 0}));
  EXPECT_TRUE(holds(decoded("P1 3 1\n101", 1), {1, 1, 3}, {0, 255, 0}));
  EXPECT_TRUE(fails_with([&] { decoded("P5 1 1 15\n\x10"); }, {"holds 16", "15"}));
  const std::array<std::uint16_t, 3> deep{0x8000, 0x00FF, 0xFFFF};
  EXPECT_TRUE(
      holds(decoded(png_of(deep.data(), 3, 1, PNG_FORMAT_LINEAR_Y), 1), {1, 1, 3}, {128, 1, 255}));
}

TEST_F(Images, InksBecomeLight) {
  EXPECT_TRUE(
      holds(decoded(jpeg_of({255, 128, 0, 200}, 1, 1, JCS_CMYK)), {3, 1, 1}, {200, 100, 0}));
}

TEST_F(Images, PngAndWebpAreTurnedToo) {
  const std::string png = files_of_four_colours()["png"];
  const Tensor turned = rot90(decoded(png), -1, 1, 2);
  const std::string exif = exif_of(6);
  const std::string chunk = "eXIf" + exif;
  const std::string whole_chunk =
      big(exif.size()) + chunk +
      big(crc32(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size()));
  for (const std::size_t place : {std::size_t{33}, png.size() - 12})
    EXPECT_TRUE(is_equal(decoded(std::string(png).insert(place, whole_chunk)), turned));

  for (const std::string& block : {exif, "Exif\0\0"s + exif}) {
    const std::string webp = "WEBPVP8X" + little(10) + little(8) + little(1, 3) + little(1, 3) +
                             webp_of_four_colours().substr(12) + "EXIF" + little(block.size()) +
                             block;
    EXPECT_TRUE(is_equal(decoded("RIFF" + little(webp.size()) + webp), turned));
  }
}

TEST_F(Images, APhotoIsTurnedAsItsTagSays) {
  std::vector<std::uint8_t> pixels(8 * 16);
  for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = 2 * i;
  ir::write_file(folder / "plain.jpg", jpeg_of(pixels, 16, 8, JCS_GRAYSCALE));
  const Tensor plain = load_image(folder / "plain.jpg");
  EXPECT_EQ(plain.shape(), (Shape{3, 8, 16}));

  const auto tagged = [&](char orientation, ImageOptions options = {}) {
    const std::string exif = "\xFF\xE1\0\x22"s + "Exif\0\0"s + exif_of(orientation);
    ir::write_file(folder / "tagged.jpg", ir::read_file(folder / "plain.jpg").insert(2, exif));
    return load_image(folder / "tagged.jpg", options);
  };
  EXPECT_TRUE(is_equal(tagged(2), flip(plain, 2)));
  EXPECT_TRUE(is_equal(tagged(3), rot90(plain, 2, 1, 2)));
  EXPECT_TRUE(is_equal(tagged(6), rot90(plain, -1, 1, 2)));
  EXPECT_TRUE(is_equal(tagged(8), rot90(plain, 1, 1, 2)));
  EXPECT_TRUE(is_equal(tagged(8, {.height = 4, .width = 8}), narrow(tagged(8), 1, 6, 4)));
  for (const int height : {3, 20}) {
    const Tensor scaled = interpolate(
        expand_dims(astype(plain, f32), 0),
        {.size = {height, 2 * height}, .mode = Interpolation::linear, .antialias = true});
    EXPECT_TRUE(is_close(astype(tagged(1, {.height = height, .width = 2 * height}), f32), scaled[0],
                         {0, 0.501}));
  }
  EXPECT_TRUE(fails_with([&] { load_image(folder / "absent.jpg"); }, {"absent.jpg"}));
  const std::string whole = ir::read_file(folder / "plain.jpg");
  ir::write_file(folder / "cut.jpg", whole.substr(0, whole.size() - 10));
  EXPECT_TRUE(fails_with([&] { load_image(folder / "cut.jpg"); }, {"cut.jpg", "damaged"}));
}

TEST_F(Images, AnImageFolderHasAClassForEachSubfolder) {
  int side = 0;
  for (const char* name : {"cat/a.PNG", "cat/more/b.png", "dog/c.png", "dog/.d.png"}) {
    std::filesystem::create_directories((folder / name).parent_path());
    side += 3;
    const std::vector<std::uint8_t> pixels(side * 4, side);
    ir::write_file(folder / name, png_of(pixels.data(), side, 4, PNG_FORMAT_GRAY));
  }
  ir::write_file(folder / "dog/e.txt", "a note\n");
  const ImageFolder images =
      from_image_folder(folder.path(), {.channels = 1, .height = 1, .width = 2});
  EXPECT_EQ(images.classes, (std::vector{"cat"s, "dog"s}));
  const Batch batch = *Loader(images, {.batch_size = 8}).next();
  EXPECT_TRUE(holds(batch[0], {3, 1, 1, 2}, {3, 3, 6, 6, 9, 9}));
  EXPECT_TRUE(holds(batch[1], {3}, {0, 0, 1}));
  EXPECT_TRUE(fails_with([&] { from_image_folder(folder / "dog"); }, {"no images in subfolders"}));
  EXPECT_TRUE(fails_with([&] { from_image_folder(folder / "bird"); }, {"bird", "No such file"}));
}

TEST_F(Images, ARandomPartIsThatOfTheWholeImage) {
  std::vector<std::uint8_t> pixels(70 * 50 * 3);
  for (std::size_t i = 0; i < pixels.size(); ++i)
    pixels[i] = i % 3 * 60 + i / 3 % 70 + i / 210 + i * i % 7;
  const std::string jpeg = jpeg_of(pixels, 70, 50, JCS_RGB);
  const ImageOptions options{.height = 12, .width = 17, .random_part = RandomPart{}};
  for (const std::string& file :
       {jpeg, jpeg + "trailer", bmp_of(68, 50, 24, 0, "", {pixels.begin(), pixels.end()})}) {
    const Tensor whole = decoded(file);
    for (std::uint64_t i = 0; i < 20; ++i) {
      seed(i);
      const Tensor expected = random_resized_crop(whole, 12, 17);
      seed(i);
      EXPECT_EQ(loaded(file, options).to_vector<int>(), expected.to_vector<int>()) << i;
    }
  }
  EXPECT_TRUE(fails_with([&] { loaded(jpeg.substr(0, jpeg.size() - 99), options); }, {"damaged"}));
  EXPECT_TRUE(
      fails_with([&] { loaded(jpeg, {.random_part = RandomPart{}}); }, {"a height and a width"}));
}

TEST_F(Images, AFolderHasNoClassOfLitterAndTakesAPictureUnderAnyName) {
  const std::string jpeg = jpeg_of({9}, 1, 1, JCS_GRAYSCALE);
  for (const char* name : {"cat/a.jfif", "cat/b", "cat/c.heic", "cat/@eaDir/a.jpg", "dog/d.jpg",
                           "__MACOSX/cat/._a.jfif", "__pycache__/a.pyc", "dog/Thumbs.db"})
    add(name, jpeg);
  const ImageFolder images = from_image_folder(folder.path());
  EXPECT_EQ(images.classes, (std::vector{"cat"s, "dog"s}));
  EXPECT_EQ(images.files, (std::vector{folder / "cat/a.jfif", folder / "cat/b",
                                       folder / "cat/c.heic", folder / "dog/d.jpg"}));
}

TEST_F(Images, AFolderDropsNoPictureUnlessItIsToldTo) {
  const std::string jpeg = jpeg_of({9}, 1, 1, JCS_GRAYSCALE);
  add("cat/a.jpg", jpeg);
  for (const auto& [name, contents, cause] : std::vector<std::array<std::string, 3>>{
           {"cat/b.HEIC", "\0\0\0\x18"s + "ftypheic", "is HEIC"},
           {"cat/b.avif", "\0\0\0\x18"s + "ftypavif", "is AVIF"},
           {"cat/b.svg", "<?xml", "is SVG"},
           {"cat/b.exr", "v/1\x01\x02\0\0\0"s, "unknown kind"},
           {"loose.jpg", jpeg, "no class"}}) {
    add(name, contents);
    const std::filesystem::path file = folder / name;
    EXPECT_TRUE(fails_with([&] { from_image_folder(folder.path()); }, {name, cause}));
    EXPECT_EQ(from_image_folder(folder.path(), {}, {file.filename()}).size(), 1);
    std::filesystem::remove(file);
  }
  add("cat/b.HEIC", "\0\0\0\x18"s + "ftypheic");
  EXPECT_EQ(from_image_folder(folder.path(), {}, {".heic"}).size(), 1);
  EXPECT_TRUE(fails_with([&] { load_image(folder / "cat/b.HEIC"); }, {"is HEIC", "convert"}));
}

}  // namespace
}  // namespace sinter::data
