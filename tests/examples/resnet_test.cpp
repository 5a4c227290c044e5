#include <stb/stb_image_write.h>

#include "examples/resnet/image.h"
#include "examples/resnet/model.h"
#include "graph/io/file.h"
#include "tests/support/compare.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

using namespace std::string_literals;

class ResNet : public ReferenceTest {
 protected:
  TemporaryFolder folder;
};

TEST_F(ResNet, APhotoIsTurnedAsItsTagSays) {
  std::vector<std::uint8_t> pixels(8 * 16);
  for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = 2 * i;
  ASSERT_NE(stbi_write_jpg((folder / "plain.jpg").c_str(), 16, 8, 1, pixels.data(), 95), 0);
  const Tensor plain = resnet::load_image(folder / "plain.jpg");
  EXPECT_EQ(plain.shape(), (Shape{3, 8, 16}));

  const auto tagged = [&](char orientation) {
    const std::string exif =
        "\xFF\xE1\0\x22"
        "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
        orientation + std::string(6, '\0');
    ir::AtomicFile file(folder / "tagged.jpg");
    file.write(ir::read_file(folder / "plain.jpg").insert(2, exif));
    file.commit();
    return resnet::load_image(folder / "tagged.jpg");
  };
  EXPECT_TRUE(is_equal(tagged(3), rot90(plain, 2, 1, 2)));
  EXPECT_TRUE(is_equal(tagged(6), rot90(plain, -1, 1, 2)));
  EXPECT_TRUE(is_equal(tagged(8), rot90(plain, 1, 1, 2)));
  EXPECT_TRUE(fails_with([&] { resnet::load_image(folder / "absent.jpg"); }, {"absent.jpg"}));
}

TEST_F(ResNet, AMissingWeightIsNamed) {
  const Safetensors weights{{{"conv1.weight", zeros({4, 3, 7, 7})}}, {}};
  EXPECT_TRUE(fails_with([&] { resnet::logits(weights, zeros({1, 3, 8, 8})); }, {"bn1."}));
}

}  // namespace
}  // namespace sinter::tests
