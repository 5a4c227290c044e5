#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include "examples/text/tokenizer.h"
#include "tests/frontend/quantize/samples.h"
#include "tests/support/shell.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

using ::testing::HasSubstr;

/// A Mistral of one layer, whose tokens are a few letters, as SentencePiece spells them.
class LlamaExample : public ReferenceTest {
 protected:
  LlamaExample() {
    ir::write_file(folder_ / "config.json",
                   R"({"model_type":"mistral","vocab_size":10,"hidden_size":32,
      "intermediate_size":32,"num_attention_heads":2,"num_key_value_heads":1,"num_hidden_layers":1,
      "max_position_embeddings":64,"sliding_window":3})");
    ir::write_file(folder_ / "tokenizer.json",
                   R"({"added_tokens":[{"id":10,"content":"</s>","special":true}],
      "pre_tokenizer":{"type":"Metaspace","prepend_scheme":"first","split":false},
      "model":{"byte_fallback":true,"merges":["b c","a b",["▁","a"]],
               "vocab":{"a":0,"b":1,"c":2,"d":3,"▁":4,"ab":5,"bc":6,"▁a":7,"<0x21>":8,"e":9}}})");
    const std::string layer = "model.layers.0.";
    std::map<std::string, Tensor> weights{{"model.embed_tokens.weight", noise({10, 32})},
                                          {"lm_head.weight", noise({10, 32}, 2)}};
    for (const std::string name : {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o",
                                   "mlp.gate", "mlp.up", "mlp.down"}) {
      const bool is_shared = name.ends_with(".k") || name.ends_with(".v");
      weights[layer + name + "_proj.weight"] = noise({is_shared ? 16 : 32, 32}, weights.size() + 1);
    }
    for (const std::string& name :
         {layer + "input_layernorm", layer + "post_attention_layernorm", std::string("model.norm")})
      weights[name + ".weight"] = ones({32});
    save_safetensors(folder_ / "model.safetensors", weights);
  }

  Outcome run(const std::string& arguments) const {
    return run_in(folder_.path(),
                  "'" SINTER_EXAMPLES_DIR "'/llama . --device reference " + arguments);
  }

  TemporaryFolder folder_;
};

TEST_F(LlamaExample, SentencePieceMergesByRankAndFallsBackToBytes) {
  const examples::Tokenizer tokenizer(folder_.path());
  EXPECT_THAT(tokenizer.encode("abc ab!</s>a"), ::testing::ElementsAre(7, 6, 4, 5, 8, 10, 0));
  EXPECT_EQ(tokenizer.bytes_of(7) + tokenizer.bytes_of(8), " a!");
  EXPECT_TRUE(
      fails_with([&] { tokenizer.encode_plainly("</s>"); }, {"no token for the byte 0x3C"}));
}

TEST_F(LlamaExample, EachStepTakesWhatAWholePassFindsLikeliest) {
  const examples::Tokenizer tokenizer(folder_.path());
  std::string text = "d e d e";
  for (const char* more : {"", "!d"}) {
    text += more;
    const Outcome outcome = run("'" + text + "' --tokens 1 --logits l.npy");
    ASSERT_EQ(outcome.errors, "");
    EXPECT_EQ(outcome.output,
              tokenizer.bytes_of(argmax(load_npy(folder_ / "l.npy")[-1]).item<int>()) + "\n");
  }
  EXPECT_THAT(run("d --tokens 9 --context 4").errors, HasSubstr("context is full"));
  EXPECT_THAT(run("d --chat").errors, HasSubstr("no chat template"));
  EXPECT_EQ(run("d --bits 4 --temperature 1 --top-k 3 --tokens 6").status, 0);
}

TEST_F(LlamaExample, WritesItselfAsALibrary) {
  ASSERT_EQ(
      run_in(folder_.path(), "'" SINTER_EXAMPLES_DIR "'/llama . '' --device cpu --library out")
          .errors,
      "");
  EXPECT_THAT(ir::read_file(folder_ / "out/llama.h"),
              ::testing::AllOf(HasSubstr("llama_prompt("), HasSubstr("llama_step(")));
}

}  // namespace
}  // namespace sinter::tests
