#include <sinter/data.h>
#include <sinter/safetensors.h>

#include <set>

#include "tests/support/devices.h"

namespace sinter::data {
namespace {

using namespace tests;

class Augmentations : public ReferenceTest {
 protected:
  /// Within the rounding to bytes.
  void expect_as(const std::string& name, const Tensor& result) const {
    EXPECT_EQ(result.shape(), file_.at(name).shape()) << name;
    EXPECT_TRUE(
        are_close(result.to_vector<double>(), file_.at(name).to_vector<double>(), {0, 0.53}))
        << name;
  }

  const Safetensors file_ = load_safetensors(SINTER_DATA_FILES "/torchvision.safetensors");
  const Tensor image_ = file_.at("image");
};

TEST_F(Augmentations, GiveWhatTorchvisionDoes) {
  expect_as("resize", resize(image_, 4, 19));
  expect_as("nearest", resize(image_, 4, 19, Filter::nearest));
  expect_as("center_crop", center_crop(image_, 4, 7));
  expect_as(
      "affine",
      random_affine(
          image_, {{30, 30}, {2.0 / 14, 2.0 / 14}, {-3.0 / 9, -3.0 / 9}, {1.25, 1.25}, {10, 10}}));
  expect_as("brightness", color_jitter(image_, {.brightness = {1.3, 1.3}}));
  expect_as("contrast", color_jitter(image_, {.contrast = {0.6, 0.6}}));
  expect_as("saturation", color_jitter(image_, {.saturation = {1.7, 1.7}}));
  expect_as("hue_up", color_jitter(image_, {.hue = {0.45, 0.45}}));
  expect_as("hue_down", color_jitter(image_, {.hue = {-0.45, -0.45}}));
  expect_as("grey", random_grayscale(image_, 1));
  EXPECT_EQ(random_horizontal_flip(image_, 1).to_vector<int>(), flip(image_, 2).to_vector<int>());
  EXPECT_EQ(random_vertical_flip(image_, 1).to_vector<int>(), flip(image_, 1).to_vector<int>());
  EXPECT_EQ(random_horizontal_flip(image_, 0).to_vector<int>(), image_.to_vector<int>());
  EXPECT_TRUE(fails_with([&] { center_crop(image_, 10, 2); }, {"height of 10", "[3, 9, 14]"}));
  EXPECT_TRUE(fails_with([&] { resize(image_ / 255, 2, 2); }, {"resize", "u8", "f32"}));
  EXPECT_TRUE(fails_with([&] { color_jitter(image_, {.hue = {0, 1}}); }, {"a hue"}));
}

TEST_F(Augmentations, DrawEveryPlaceAndFollowTheirSeeds) {
  const Tensor numbers = tensor<std::uint8_t>({1, 2, 3, 4}, {1, 2, 2});
  std::set<std::vector<int>> crops;
  std::set<std::vector<int>> erased;
  for (std::uint64_t i = 0; i < 99; ++i) {
    crops.insert(random_crop(numbers, 2, 2, {.padding = 1, .seed = i}).to_vector<int>());
    erased.insert(random_erasing(numbers, {.part = {{0.25, 0.25}, {1, 1}}, .fill = 9, .seed = i})
                      .to_vector<int>());
  }
  EXPECT_EQ(crops.size(), 9);
  EXPECT_TRUE(crops.contains({0, 0, 0, 1}) && crops.contains({4, 0, 0, 0}));
  EXPECT_EQ(erased, (std::set<std::vector<int>>{
                        {1, 2, 3, 4}, {9, 2, 3, 4}, {1, 9, 3, 4}, {1, 2, 9, 4}, {1, 2, 3, 9}}));

  const RandomResizedCropOptions shared{.filter = Filter::nearest, .seed = draw_seed()};
  EXPECT_EQ(random_resized_crop(image_[Slice{1, 2}], 5, 5, shared).to_vector<int>(),
            random_resized_crop(image_, 5, 5, shared).to(Device::reference())[1].to_vector<int>());

  const Dataset images(4, [&](std::int64_t /*index*/) {
    return Sample{color_jitter(random_resized_crop(image_, 4, 4), {.brightness = {0.5, 1.5}})};
  });
  Loader loader(images, {.batch_size = 2, .seed = 5});
  std::vector<std::vector<int>> batches;
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const Batch& batch : loader) batches.push_back(batch[0].to_vector<int>());
  }
  EXPECT_EQ(std::set(batches.begin(), batches.end()).size(), 4);
  Loader resumed(images, {.batch_size = 2, .seed = 5, .prefetch = 0});
  resumed.seek({1, 2});
  EXPECT_EQ(resumed.next()->at(0).to_vector<int>(), batches[3]);
}

}  // namespace
}  // namespace sinter::data
