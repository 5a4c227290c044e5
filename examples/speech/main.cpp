// Speaks with one of Piper's voices. The model decides how long each phoneme lasts, so the length
// of its result is a size that each call finds.

#include <sinter/error.h>
#include <sinter/onnx.h>
#include <sinter/ops.h>

#include <cstdio>
#include <fstream>
#include <sstream>

#include "examples/support/command_line.h"

namespace {

namespace sn = sinter;

struct Options {
  std::string model;
  std::vector<std::string> sentences;
  std::string output = "speech.wav";
  std::int64_t sample_rate = 22050;
  std::int64_t speaker = 0;
  double noise = 0.667;
  double slowness = 1;
  double timing_noise = 0.8;
};

std::vector<std::int64_t> ids_in(const std::string& sentence) {
  std::istringstream words(sentence);
  std::vector<std::int64_t> ids;
  for (std::int64_t id = 0; words >> id;) ids.push_back(id);
  if (ids.empty() || !words.eof())
    throw sn::Error("expected phoneme ids with spaces between them, got \"" + sentence + "\"");
  return ids;
}

/// Samples from -1 to 1.
sn::Tensor spoken(const sn::Graph& voice, const std::vector<std::int64_t>& ids,
                  const Options& options) {
  const std::vector<double> scales{options.noise, options.slowness, options.timing_noise};
  const std::map<std::string, sn::Tensor> given{
      {"input", sn::tensor(ids, {1, ids.size()})},
      {"input_lengths", sn::full({1}, ids.size(), sn::i64)},
      {"scales", sn::astype(sn::tensor(scales), sn::f32)},
      {"sid", sn::full({1}, options.speaker, sn::i64)}};
  std::vector<sn::Tensor> arguments;
  for (const sn::TensorSpec& input : voice.inputs()) {
    if (!given.contains(input.name))
      throw sn::Error("expected a voice of Piper's, but the model takes " + input.name);
    arguments.push_back(given.at(input.name));
  }
  return sn::flatten(voice(arguments)[0]);
}

/// One channel of 16 bits.
void write_wav(const std::string& path, const std::vector<std::int16_t>& samples,
               std::int64_t rate) {
  std::ofstream file(path, std::ios::binary);
  const auto put = [&](std::int64_t number, int bytes) {
    for (int i = 0; i < bytes; ++i) file.put(static_cast<char>(number >> 8 * i));
  };
  const std::int64_t bytes = 2 * std::ssize(samples);
  file << "RIFF";
  put(36 + bytes, 4);
  file << "WAVEfmt ";
  put(16, 4);  // The size of the format, which follows.
  put(1, 2);   // Plain integers.
  put(1, 2);   // Channels.
  put(rate, 4);
  put(2 * rate, 4);  // Bytes in a second, then in a sample, and then its bits.
  put(2, 2);
  put(16, 2);
  file << "data";
  put(bytes, 4);
  for (const std::int16_t sample : samples) put(sample, 2);
  if (!file.flush()) throw sn::Error("cannot write '" + path + "'");
}

void run(const Options& options) {
  const sn::Graph voice = sn::load_onnx(options.model);
  std::vector<sn::Tensor> parts;
  parts.reserve(options.sentences.size());
  for (const std::string& sentence : options.sentences)
    parts.push_back(spoken(voice, ids_in(sentence), options));
  const sn::Tensor samples = sn::astype(sn::round(sn::concatenate(parts) * 32767), sn::i16);
  write_wav(options.output, samples.to_vector<std::int16_t>(), options.sample_rate);
  std::printf(
      "wrote %s: %.2f s\n", options.output.c_str(),
      static_cast<double>(samples.shape(0).value()) / static_cast<double>(options.sample_rate));
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine line("speech", "Turns phoneme ids into a WAV file.");
  line.add("model", &options.model, "A voice of Piper's, as an .onnx file");
  line.add("sentences", &options.sentences,
           "Each is a list of phoneme ids, such as \"1 0 20 0 2\"");
  line.add("-o,--output", &options.output, "The file to write; otherwise speech.wav");
  line.add("--sample-rate", &options.sample_rate, "As the voice's .json file gives it", 1);
  line.add("--speaker", &options.speaker, "For a voice that has several");
  line.add("--noise", &options.noise, "How much the sound varies from call to call");
  line.add("--slowness", &options.slowness, "A factor on the length of each phoneme");
  line.add("--timing-noise", &options.timing_noise, "How much those lengths vary");
  return line.run(argc, argv, [&] { run(options); });
}
