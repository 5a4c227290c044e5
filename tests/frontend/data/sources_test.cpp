#include <sinter/data.h>

#include "graph/io/file.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"

namespace sinter::data {
namespace {

using namespace tests;

class MoreSources : public ReferenceTest {
 protected:
  std::filesystem::path put(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories((folder_ / name).parent_path());
    ir::write_file(folder_ / name, contents, ir::Durability::unflushed);
    return folder_ / name;
  }

  TemporaryFolder folder_;
};

std::string wave_of(const std::vector<std::int16_t>& samples, std::uint32_t channels,
                    std::uint32_t rate) {
  const auto word = [](std::uint32_t value) {
    return std::string(reinterpret_cast<const char*>(&value), 4);
  };
  const std::string body =
      "WAVEfmt " + word(16) + word(1 | channels << 16) + word(rate) + word(rate * channels * 2) +
      word(channels * 2 | 16 << 16) + "data" + word(samples.size() * 2) +
      std::string(reinterpret_cast<const char*>(samples.data()), samples.size() * 2);
  return "RIFF" + word(body.size()) + body;
}

TEST_F(MoreSources, AFolderOfSoundsIsPaddedToItsLongest) {
  const std::string stereo = wave_of({16384, -32768, 0, 8192}, 2, 8000);
  const Audio both = load_audio(put("sounds/no/a.WAV", stereo), {.mono = false});
  EXPECT_TRUE(holds(both.waveform, {2, 2}, {0.5, 0, -1, 0.25}));
  put("sounds/yes/b.wav", wave_of({8192, 8192, 8192}, 1, 8000));
  put("sounds/yes/notes.txt", "said twice");
  const AudioFolder sounds = from_audio_folder(folder_ / "sounds");
  EXPECT_EQ(sounds.sample_rate, 8000);
  EXPECT_EQ(sounds.classes, (std::vector<std::string>{"no", "yes"}));
  const Batch batch = *Loader(sounds, {.batch_size = 2, .collate = pad_samples({0, 0})}).next();
  EXPECT_TRUE(holds(batch[0], {2, 1, 3}, {-0.25, 0.125, 0, 0.25, 0.25, 0.25}));
  EXPECT_TRUE(holds(batch[1], {2}, {0, 1}));

  put("sounds/yes/c.wav", wave_of({1}, 1, 16000));
  EXPECT_TRUE(fails_with([&] { from_audio_folder(folder_ / "sounds").get(2); },
                         {"c.wav", "16000", "not 8000"}));
  EXPECT_TRUE(fails_with(
      [&] {
        load_audio(put("cut.wav", wave_of(std::vector<std::int16_t>(99), 1, 8000).substr(0, 99)));
      },
      {"cut.wav", "cut off"}));
  EXPECT_TRUE(fails_with([&] { load_audio(put("odd.wav", "not a sound at all")); },
                         {"odd.wav", "damaged"}));
  put("sounds/yes/d.m4a", std::string(9, '\0'));
  EXPECT_TRUE(fails_with([&] { from_audio_folder(folder_ / "sounds"); }, {"d.m4a", "ignored"}));
}

TEST_F(MoreSources, AFolderOfTextsGivesTheirBytes) {
  put("texts/bad/1.txt", "\xEF\xBB\xBFn\xC3\xB6");
  put("texts/good/2.md", "ja");
  put("texts/good/3.txt", "gr\xFCn");
  put("texts/urls.txt", "a list");
  EXPECT_TRUE(
      fails_with([&] { from_text_folder(folder_ / "texts"); }, {"urls.txt", "no class's folder"}));
  const Folder texts = from_text_folder(folder_ / "texts", {"urls.txt"});
  EXPECT_TRUE(holds(texts.get(0)[0], {3}, {'n', 0xC3, 0xB6}));
  EXPECT_TRUE(holds(texts.get(1)[1], {}, {1}));
  EXPECT_TRUE(fails_with([&] { texts.get(2); }, {"3.txt", "UTF-8"}));
  EXPECT_EQ(from_text_folder(folder_ / "texts/good").get(0).size(), 1);
}

TEST_F(MoreSources, WindowsOverlapAndWeightedDrawsResume) {
  const Dataset numbers = from_tensors({arange(7)});
  const Dataset windows = numbers.windows(3, 2);
  ASSERT_EQ(windows.size(), 3);
  EXPECT_TRUE(holds(windows.get(2)[0], {3}, {4, 5, 6}));
  EXPECT_TRUE(fails_with([&] { (void)numbers.windows(8); }, {"7 samples", "8"}));

  const Dataset weighted = numbers.weighted({0, 1, 0, 3, 0, 0, 0}, 2000);
  Loader loader(weighted, {.batch_size = 1000, .shuffle = true});
  const std::vector<int> first = loader.next()->at(0).to_vector<int>();
  EXPECT_NEAR(std::ranges::count(first, 3), 750, 50);
  EXPECT_EQ(std::ranges::count(first, 3) + std::ranges::count(first, 1), 1000);
  Loader resumed(weighted, loader.options());
  resumed.seek(loader.position());
  EXPECT_EQ(resumed.next()->at(0).to_vector<int>(), loader.next()->at(0).to_vector<int>());
  resumed.seek({1, 0});
  EXPECT_NE(resumed.next()->at(0).to_vector<int>(), first);
  EXPECT_TRUE(
      fails_with([&] { (void)numbers.weighted({1, 1, -1, 1, 1, 1, 1}); }, {"-1 for sample 2"}));
  EXPECT_TRUE(fails_with([&] { (void)numbers.weighted(std::vector<double>(7)); }, {"above 0"}));
}

}  // namespace
}  // namespace sinter::data
