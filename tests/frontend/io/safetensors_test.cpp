#include <sinter/safetensors.h>

#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

class SavedWeights : public DeviceTest {
 protected:
  tests::TemporaryFolder folder;
  std::filesystem::path path = folder / "weights.safetensors";
};
SINTER_ON_EVERY_DEVICE(SavedWeights);

TEST_P(SavedWeights, PendingValuesAndViewsComeBackOnTheDefaultDevice) {
  const Tensor x = tensor({{1.F, 2.F, 3.F}, {4.F, 5.F, 6.F}});
  save_safetensors(path, {{"view", transpose(x)}, {"mask", x > 2}, {"none", zeros({0, 2}, bf16)}},
                   {{"step", "7"}});
  const Safetensors loaded = load_safetensors(path);
  EXPECT_EQ(loaded.at("view").device(), device());
  EXPECT_TRUE(holds(loaded.at("view") + 1, {3, 2}, {2, 5, 3, 6, 4, 7}));
  EXPECT_TRUE(is_equal(loaded.at("mask"), x > 2));
  EXPECT_TRUE(is_equal(loaded.at("none"), zeros({0, 2}, bf16)));
  EXPECT_EQ(loaded.metadata, (std::map<std::string, std::string>{{"step", "7"}}));
  EXPECT_EQ(load_safetensors(path, Device::reference()).at("view").device(), Device::reference());
}

TEST_P(SavedWeights, TiedWeightsStayTiedThroughTwoSaves) {
  const Tensor shared = tensor(std::vector<float>(1024, 3));
  save_safetensors(path, {{"embedding", shared}, {"head", shared}});
  save_safetensors(path, load_safetensors(path).tensors);
  EXPECT_LT(std::filesystem::file_size(path), 2 * 4096U);
  EXPECT_TRUE(is_equal(load_safetensors(path).at("head"), shared));
}

TEST_P(SavedWeights, UpdatingALoadedTensorLeavesTheFileAlone) {
  save_safetensors(path, {{"a", tensor({1.F, 2.F})}});
  Tensor a = load_safetensors(path).at("a");
  a += 1;
  EXPECT_TRUE(holds(a, {2}, {2, 3}));
  EXPECT_TRUE(holds(load_safetensors(path).at("a"), {2}, {1, 2}));
}

TEST_P(SavedWeights, NamesWhatIsMissing) {
  save_safetensors(path, {{"model.fc.weight", tensor({1.F})}, {"model.fc.bias", tensor({2.F})}});
  EXPECT_TRUE(fails_with([&] { load_safetensors(path).at("fc.weight"); },
                         {"no tensor named 'fc.weight'", "'model.fc.weight'"}));
  EXPECT_TRUE(fails_with([&] { save_safetensors(path, {{"a", Tensor()}}); }, {"'a' is an empty"}));
}

TEST_P(SavedWeights, AValueThatCameFromABadIndexIsNotSaved) {
  EXPECT_TRUE(fails_with(
      [&] { save_safetensors(path, {{"a", take(tensor({1.F, 2.F}), tensor({5}))}}); }, {"take"}));
  EXPECT_FALSE(std::filesystem::exists(path));
}

}  // namespace
}  // namespace sinter::tests
