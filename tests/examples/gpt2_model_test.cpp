#include <fstream>

#include "examples/gpt2/decoder.h"
#include "examples/gpt2/perplexity.h"
#include "tests/support/real_gpu.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

using examples::Token;

constexpr gpt2::Config small{.vocabulary = 101,
                             .positions = 1024,
                             .width = 24,
                             .inner_width = 40,
                             .heads = 3,
                             .layers = 2,
                             .end_token = 100};

std::vector<Token> some_tokens(int count, int vocabulary = small.vocabulary) {
  std::vector<Token> tokens(count);
  for (int i = 0; i < count; ++i) tokens[i] = (i * i * 31 + i * 7919 + 5) % vocabulary;
  return tokens;
}

/// The largest difference over the largest value; NaN if any value is.
double relative_error(const Tensor& actual, const Tensor& expected) {
  EXPECT_EQ(actual.shape(), expected.shape());
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double difference = 0;
  double largest = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (std::isnan(got.at(i) - wanted[i])) return NAN;
    difference = std::max(difference, std::abs(got[i] - wanted[i]));
    largest = std::max(largest, std::abs(wanted[i]));
  }
  return difference / largest;
}

/// The logits [length, vocabulary] of a seeded model, moved to the reference device.
Tensor logits_on(Device device, const gpt2::Config& config, const std::vector<Token>& tokens) {
  const DefaultDevice chosen(device);
  const Tensor batch = tensor(tokens, {1, tokens.size()});
  return squeeze(gpt2::forward(gpt2::seeded_model(config, 1), batch), 0).to(Device::reference());
}

std::vector<Token> generated(gpt2::Decoder& decoder, const gpt2::GenerateOptions& options,
                             gpt2::Stop expected_stop = gpt2::Stop::enough_tokens) {
  std::vector<Token> tokens;
  const auto keep = [&](Token token) { tokens.push_back(token); };
  EXPECT_EQ(gpt2::generate(decoder, {1, 2, 3}, options, keep), expected_stop);
  return tokens;
}

class Gpt2 : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(Gpt2);

TEST_P(Gpt2, EachTextOfABatchMatchesTheReference) {
  const std::vector<Token> tokens = some_tokens(38);
  const Tensor logits = gpt2::forward(gpt2::seeded_model(small, 1), tensor(tokens, {2, 19}));
  const Tensor expected =
      stack({logits_on(Device::reference(), small, {tokens.begin(), tokens.begin() + 19}),
             logits_on(Device::reference(), small, {tokens.begin() + 19, tokens.end()})});
  EXPECT_LT(relative_error(logits, expected), 1e-5);
}

TEST_P(Gpt2, CachedDecodingEqualsTheWholeForwardPass) {
  const std::vector<Token> tokens = some_tokens(40);
  const Tensor expected = logits_on(Device::reference(), small, tokens);
  gpt2::Decoder decoder(gpt2::seeded_model(small, 1));
  // What a longer text left in the cache must not show in the later ones.
  decoder.start(std::vector<Token>(50, 9));
  for (const int length : {17, 1}) {
    const Tensor first = decoder.start({tokens.begin(), tokens.begin() + length});
    EXPECT_LT(relative_error(first, expected[length - 1]), 1e-5);
    for (int at = length; at < 40; ++at) {
      ASSERT_LT(relative_error(decoder.step(tokens[at]), expected[at]), 1e-5) << at;
    }
  }
}

TEST_P(Gpt2, AThousandStepsCompileNothingAfterTheFirst) {
  const std::vector<Token> tokens = some_tokens(1003);
  gpt2::Decoder decoder(gpt2::seeded_model(small, 1));
  decoder.start({tokens[0], tokens[1]});
  Tensor logits = decoder.step(tokens[2]);
  const Stats before = stats();
  for (int at = 3; at < 1003; ++at) logits = decoder.step(tokens[at]);
  const Stats after = stats();
  // Counting what was read from the disk too makes the test the same under a warm cache.
  EXPECT_EQ(after.kernels_compiled + after.kernels_loaded,
            before.kernels_compiled + before.kernels_loaded);
  EXPECT_EQ(after.plans_built + after.plans_loaded, before.plans_built + before.plans_loaded);
  if (device() != Device::reference()) {
    EXPECT_LT(relative_error(logits, decoder.start(tokens)), 1e-5);
  }
}

class Gpt2AtFullSize : public RealGpuTest {};
SINTER_ON_GPUS(Gpt2AtFullSize);

TEST_P(Gpt2AtFullSize, MatchesTheCpu) {
  const gpt2::Config full;
  const std::vector<Token> tokens = some_tokens(128, full.vocabulary);
  const Tensor expected = logits_on(Device::cpu(), full, tokens);
  EXPECT_LT(relative_error(logits_on(device(), full, tokens), expected), 1e-4);

  gpt2::Decoder decoder(gpt2::seeded_model(full, 1));
  decoder.start({tokens.begin(), tokens.begin() + 120});
  for (int at = 120; at < 128; ++at) {
    EXPECT_LT(relative_error(decoder.step(tokens[at]), expected[at]), 1e-4) << at;
  }
}

class Gpt2Text : public ReferenceTest {};

TEST_F(Gpt2Text, SeveralTokensCanJoinAFilledCache) {
  const gpt2::Model model = gpt2::seeded_model(small, 1);
  const std::vector<Token> tokens = some_tokens(9);
  gpt2::Cache cache = gpt2::empty_cache(model);
  gpt2::extend(model, cache, narrow(tensor(tokens), 0, 0, 4), 0);
  EXPECT_LT(relative_error(gpt2::extend(model, cache, narrow(tensor(tokens), 0, 4, 5), 4),
                           logits_on(Device::reference(), small, tokens)[8]),
            1e-5);
}

TEST_F(Gpt2Text, ASeedRepeatsItsTextAndALowTemperatureIsGreedy) {
  gpt2::Config endless = small;
  endless.end_token = small.vocabulary;
  gpt2::Decoder decoder(gpt2::seeded_model(endless, 1));
  const std::vector<Token> drawn = generated(decoder, {12, 1.0, 5});
  EXPECT_EQ(drawn.size(), 12U);
  EXPECT_EQ(generated(decoder, {12, 1.0, 5}), drawn);
  EXPECT_NE(generated(decoder, {12, 1.0, 6}), drawn);
  EXPECT_EQ(generated(decoder, {12, 1e-9, 5}), generated(decoder, {12}));
}

TEST_F(Gpt2Text, StopsAtTheEndTokenAndAtTheLastPosition) {
  gpt2::Config config = small;
  config.positions = 6;
  gpt2::Decoder decoder(gpt2::seeded_model(config, 1));
  const std::vector<Token> tokens = generated(decoder, {}, gpt2::Stop::context_full);
  ASSERT_EQ(tokens.size(), 4U);
  EXPECT_TRUE(fails_with([&] { decoder.step(0); }, {"at most 6 tokens"}));
  EXPECT_TRUE(fails_with([&] { decoder.start(some_tokens(7)); }, {"has 7 tokens", "at most 6"}));

  config.end_token = tokens[0];
  gpt2::Decoder ending(gpt2::seeded_model(config, 1));
  EXPECT_TRUE(generated(ending, {}, gpt2::Stop::end_of_text).empty());
}

TEST_F(Gpt2Text, LoadsAFolderOrNamesWhatIsWrongWithIt) {
  const tests::TemporaryFolder folder;
  const auto load = [&] { return gpt2::load_model(folder.path()); };
  const auto configure = [&](const std::string& more) {
    std::ofstream(folder / "config.json")
        << "\xEF\xBB\xBF{\"n_head\": 3, \"n_embd\": 24, \"n_inner\": 40,\r\n"
        << R"("n_layer": 2, "vocab_size": 101, "unknown": [], )" << more << "}";
  };
  EXPECT_TRUE(fails_with(load, {"config.json", "is missing"}));
  configure(R"("n_positions": null)");
  EXPECT_TRUE(fails_with(load, {"model.safetensors", "No such file"}));

  std::map<std::string, Tensor> weights;
  const gpt2::Model saved =
      gpt2::make_model(small, [&](const std::string& name, const Shape& shape) {
        return weights["transformer." + name] = random::normal(shape);
      });
  save_safetensors(folder / "model.safetensors", weights);
  const Tensor tokens = tensor(some_tokens(3), {1, 3});
  EXPECT_TRUE(is_equal(gpt2::forward(load(), tokens), gpt2::forward(saved, tokens)));

  configure(R"("n_positions": 512)");
  EXPECT_TRUE(fails_with(load, {"wpe.weight", "[1024, 24]", "[512, 24]"}));
  configure(R"("n_positions": 0)");
  EXPECT_TRUE(fails_with(load, {"n_positions", "from 1"}));
  configure(R"("activation_function": "relu")");
  EXPECT_TRUE(fails_with(load, {"activation_function", "relu"}));
  configure(R"("n_positions": 1024)");
  weights.erase("transformer.h.1.ln_2.bias");
  save_safetensors(folder / "model.safetensors", weights);
  EXPECT_TRUE(fails_with(load, {"no tensor named 'transformer.h.1.ln_2.bias'"}));
}

TEST(Gpt2Quantized, DecodesAsItRunsWholeTextsAndStaysCloseToF32) {
  const DefaultDevice reference(Device::reference());
  const gpt2::Model exact = gpt2::seeded_model(small, 1);
  const std::vector<Token> text = some_tokens(5);
  const Tensor batch = tensor(text, {1, 5});
  const gpt2::Model model = gpt2::quantized(exact, {8, per_channel}, {batch});
  const Tensor logits = gpt2::forward(model, batch);
  EXPECT_LT(relative_error(logits, gpt2::forward(exact, batch)), 0.03);
  gpt2::Decoder decoder(model);
  decoder.start({text.begin(), text.end() - 1});
  EXPECT_LT(relative_error(decoder.step(text.back()), logits[{0, -1}]), 1e-5);
}

TEST(Gpt2Perplexity, OfAModelThatKnowsNothingIsItsVocabulary) {
  const DefaultDevice reference(Device::reference());
  gpt2::Config config = small;
  config.positions = 4;
  const gpt2::Model model =
      gpt2::make_model(config, [](const std::string&, const Shape& shape) { return zeros(shape); });
  EXPECT_NEAR(gpt2::perplexity(model, some_tokens(7)), config.vocabulary, 1e-3);
}

}  // namespace
}  // namespace sinter::tests
