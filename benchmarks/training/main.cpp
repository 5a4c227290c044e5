// Sinter's side of beside_pytorch.py. It prints the seconds of each round.

#include <sinter/sinter.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <iostream>

namespace {

namespace sn = sinter;

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::int64_t resident_bytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

void time_transducer(const std::filesystem::path& folder, int rounds) {
  const auto given = sn::load_npz(folder / "inputs.npz");
  const auto step = sn::compile(sn::value_and_grad([&](const sn::Tensor& logits) {
    return sn::rnnt_loss(logits, given.at("targets"), given.at("frames"), given.at("lengths"));
  }));
  const auto [loss, gradient] = step(given.at("logits"));
  sn::save_npz(folder / "results.npz", {{"loss", loss}, {"gradient", gradient}});
  for (int round = 0; round < rounds; ++round)
    std::cout << seconds_of([&] { step(given.at("logits")); }) << '\n';
}

/// With `crops_early`, the part is drawn before the file is decoded.
void time_loader(const std::filesystem::path& folder, int rounds, bool crops_early) {
  constexpr int side = 224;
  const sn::data::ImageOptions early{
      .height = side, .width = side, .random_part = sn::data::RandomPart{}};
  const sn::data::Dataset images =
      sn::data::from_image_folder(folder, crops_early ? early : sn::data::ImageOptions())
          .map([=](sn::data::Sample sample) {
            if (!crops_early) sample[0] = sn::data::random_resized_crop(sample[0], side, side);
            sample[0] = sn::data::random_horizontal_flip(sample[0]);
            return sample;
          });
  sn::data::Loader loader(images, {.batch_size = 32, .shuffle = true});
  for (int round = 0; round < rounds; ++round) {
    const double seconds = seconds_of([&] {
      while (loader.next()) {
      }
    });
    std::cout << seconds << ' ' << resident_bytes() << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3)
    throw sn::Error("usage: training_bench rnnt|early_crop|late_crop FOLDER ROUNDS");
  sn::set_default_device(sn::Device::cpu());
  if (words[0] == "rnnt") {
    time_transducer(words[1], std::stoi(words[2]));
  } else {
    time_loader(words[1], std::stoi(words[2]), words[0] == "early_crop");
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
