// Sinter's side of the benchmarks of kernels, operations and models.

#include "data.h"
#include "examples/gpt2/decoder.h"
#include "kernels.h"
#include "models.h"
#include "networks.h"
#include "operations.h"
#include "serve.h"

namespace bench {
namespace {

Work work_for(const Json& request, const Inputs& inputs) {
  const std::string name = request.at("name");
  if (request.contains("path")) return load_file(request.at("path"), request.at("dims"));
  if (request.contains("use")) return load_network(request, inputs.tensors.at(0));
  if (request.at("is_model")) {
    return load_model(
        {name, request.at("variant"), request.at("folder").get<std::string>(), dtype_of(request)},
        inputs.tensors);
  }
  return {request.contains("size") ? operation_call(name, inputs) : kernel_call(name, inputs)};
}

/// What benchmarks/driver/check_gpt2.py compares.
Json check_gpt2(const Json& request) {
  const std::string folder = request.at("folder");
  const examples::Tokenizer tokenizer(folder);
  Json answer;
  for (const Json& text : request.at("texts")) {
    answer["encoded"].push_back(tokenizer.encode(text.get<std::string>()));
  }
  const gpt2::Model model = gpt2::load_model(folder);
  const std::vector<examples::Token> prompt =
      tokenizer.encode(request.at("prompt").get<std::string>());
  std::vector<examples::Token> tokens = prompt;
  gpt2::Decoder decoder(model);
  gpt2::generate(decoder, prompt, {.most_tokens = request.at("count")},
                 [&](examples::Token token) { tokens.push_back(token); });
  answer["tokens"] = tokens;
  sn::save_safetensors(request.at("logits_file").get<std::string>(),
                       {{"logits", gpt2::forward(model, sn::tensor(tokens, {1, tokens.size()}))}});
  return answer;
}

}  // namespace
}  // namespace bench

int main(int argc, char** /*argv*/) {
  return bench::serve(argc, {bench::work_for, bench::check_gpt2});
}
