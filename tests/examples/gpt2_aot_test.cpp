#include "examples/gpt2/model.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

class Gpt2AheadOfTime : public PlatformTest {};
SINTER_ON_EVERY_PLATFORM(Gpt2AheadOfTime);

TEST_P(Gpt2AheadOfTime, PrefillAndDecodeShareWeightsAndCacheAtChangingLengths) {
  const gpt2::Config config{
      .vocabulary = 2001, .positions = 40, .width = 24, .inner_width = 40, .heads = 3, .layers = 2};
  const gpt2::Model model = gpt2::seeded_model(config, 1);
  gpt2::Cache cache = gpt2::empty_cache(model);
  const Dim filled("filled", 0, config.positions - 1);
  const Graph prefill =
      trace([&](const Tensor& tokens) { return gpt2::extend(model, cache, tokens, 0); },
            {{"tokens", i32, {Dim("length", 1, config.positions)}}}, {.state = State(cache)});
  const Graph decode =
      trace([&](const Tensor& token) { return gpt2::extend(model, cache, token, filled); },
            {{"token", i32, {1}}}, {.state = State(cache)});
  CProgram program(GetParam(), {{"prefill", prefill}, {"decode", decode}});
  const std::int64_t embedding_bytes = model.token_embedding.elements().value() * 4;
  EXPECT_LT(program.files().weights_bytes, embedding_bytes * 3 / 2);

  // The whole text at once, without a cache.
  const Tensor text = astype(arange(config.positions) * 37 % config.vocabulary, i32);
  const Tensor logits = gpt2::forward(model, reshape(text, {1, config.positions}))[0];
  std::vector<int> positions;
  for (const int length : {1, 17, config.positions}) {
    program.call("prefill", {{"length", length}}, {text[Slice{0, length}]});
    positions.push_back(length - 1);
    for (int at = length; at < config.positions; ++at) {
      program.call("decode", {{"filled", at}}, {text[Slice{at, at + 1}]});
      positions.push_back(at);
    }
  }
  const std::vector<Tensors> results = program.run();
  const Tensor expected = logits.to(Device::reference());
  for (std::size_t i = 0; i < results.size(); ++i) {
    EXPECT_TRUE(is_close(results[i][0], expected[positions[i]], {1e-5, 1e-5})) << "call " << i;
  }
}

}  // namespace
}  // namespace sinter::tests
