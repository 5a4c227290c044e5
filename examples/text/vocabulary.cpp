#include "vocabulary.h"

#include <fmt/core.h>
#include <sinter/error.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>
#include <unordered_set>

#include "files.h"

namespace examples {
namespace {

using Json = nlohmann::json;
using sinter::Error;

constexpr const char* gpt2_words =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

std::string llama3_words(const char* digits) {
  return fmt::format(
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
      digits);
}

void read_tokens(const Json& numbers, Vocabulary& vocabulary) {
  for (const auto& [spelling, number] : numbers.items()) {
    if (!number.is_number_unsigned() || number > INT32_MAX)
      throw Error(fmt::format("'{}' gives no token number for '{}'", vocabulary.source, spelling));
    vocabulary.tokens[spelling] = number.get<Token>();
  }
}

std::pair<std::string, std::string> cut_at_space(const std::string& pair) {
  const std::size_t space = std::min(pair.find(' ', 1), pair.size());
  return {pair.substr(0, space), pair.substr(std::min(space + 1, pair.size()))};
}

/// Each way in which two tokens make up `spelling`.
std::vector<std::pair<std::string, std::string>> halves_of(const std::string& spelling,
                                                           const Vocabulary& vocabulary) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (std::size_t cut = 1; cut < spelling.size(); ++cut) {
    if (vocabulary.tokens.contains(spelling.substr(0, cut)) &&
        vocabulary.tokens.contains(spelling.substr(cut)))
      pairs.emplace_back(spelling.substr(0, cut), spelling.substr(cut));
  }
  return pairs;
}

Vocabulary from_gpt2_files(const std::filesystem::path& folder) {
  Vocabulary vocabulary{.source = folder / "vocab.json", .patterns = {gpt2_words}};
  read_tokens(read_json_object(vocabulary.source), vocabulary);
  if (const auto end = vocabulary.tokens.find("<|endoftext|>"); end != vocabulary.tokens.end())
    vocabulary.added[end->first] = {end->second};
  const std::string path = folder / "merges.txt";
  std::istringstream lines(read_text(path));
  std::unordered_set<std::string> merged;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::istringstream words(line);
    std::string left;
    std::string right;
    std::string extra;
    if (!(words >> left) || (number == 1 && left.starts_with("#version"))) continue;
    if (!(words >> right) || words >> extra)
      throw Error(fmt::format("line {} of '{}' is not two tokens", number, path));
    if (!vocabulary.tokens.contains(left + right))
      throw Error(fmt::format("'{}' lacks the token '{}', which merges.txt needs",
                              vocabulary.source, left + right));
    vocabulary.merges.emplace_back(left, right);
    merged.insert(left + right);
  }
  // A part of the list would load, and then split text wrongly.
  for (const auto& [spelling, token] : vocabulary.tokens) {
    if (!merged.contains(spelling) && !halves_of(spelling, vocabulary).empty()) {
      throw Error(
          fmt::format("'{}' has no line that gives the token '{}'; its download may be cut off",
                      path, spelling));
    }
  }
  return vocabulary;
}

/// One of the normalizers or pre-tokenizers of a tokenizer.json.
void take_step(const Json& step, Vocabulary& vocabulary) {
  using enum Vocabulary::Prefix;
  if (step.is_null()) return;
  const std::string type = step.at("type");
  if (type == "Sequence") {
    for (const char* list : {"normalizers", "pretokenizers"}) {
      for (const Json& each : step.value(list, Json::array())) take_step(each, vocabulary);
    }
  } else if (type == "NFC") {
    vocabulary.composes_accents = true;
  } else if (type == "Digits") {
    vocabulary.patterns.emplace_back(step.at("individual_digits") ? R"(\p{N})" : R"(\p{N}+)");
  } else if (type == "Split" && step.at("behavior") == "Isolated" &&
             step.at("pattern").contains("Regex")) {
    vocabulary.patterns.push_back(step.at("pattern").at("Regex"));
  } else if (type == "ByteLevel" && step.at("add_prefix_space") == false) {
    if (step.value("use_regex", true)) vocabulary.patterns.emplace_back(gpt2_words);
  } else if (type == "Prepend" && step.at("prepend") == "▁") {
    vocabulary.prefix = even_before_a_space;
  } else if (type == "Metaspace") {
    const std::string scheme = step.value("prepend_scheme", "always");
    vocabulary.prefix = scheme == "first" ? first : scheme == "always" ? always : none;
    if (step.value("split", true)) vocabulary.patterns.emplace_back("▁[^▁]*");
  } else if (type != "Replace" || step.at("content") != "▁") {
    throw Error(fmt::format("'{}' has a {} step that is not supported", vocabulary.source, type));
  }
}

void find_start(const Json& step, Vocabulary& vocabulary) {
  if (!step.is_object()) return;
  for (const Json& each : step.value("processors", Json::array())) find_start(each, vocabulary);
  for (const Json& part : step.value("single", Json::array())) {
    if (!part.contains("SpecialToken")) break;
    const Json& special =
        step.at("special_tokens").at(part["SpecialToken"].at("id").get<std::string>());
    for (const Json& token : special.at("ids")) vocabulary.start.push_back(token);
  }
}

Vocabulary from_tokenizer_json(const std::filesystem::path& path) try {
  const Json file = read_json_object(path);
  const Json& model = file.at("model");
  Vocabulary vocabulary{.source = path,
                        .spells_bytes = !model.value("byte_fallback", false),
                        .takes_whole_words = model.value("ignore_merges", false)};
  if (model.value("type", "BPE") != "BPE")
    throw Error(fmt::format("'{}' is no byte-pair encoding", path.string()));
  read_tokens(model.at("vocab"), vocabulary);
  for (const Json& pair : model.at("merges"))
    vocabulary.merges.push_back(pair.is_string() ? cut_at_space(pair)
                                                 : pair.get<std::pair<std::string, std::string>>());
  for (const Json& added : file.value("added_tokens", Json::array()))
    vocabulary.added[added.at("content")] = {added.at("id"), added.value("special", false)};
  for (const char* part : {"normalizer", "pre_tokenizer"})
    take_step(file.value(part, Json()), vocabulary);
  find_start(file.value("post_processor", Json()), vocabulary);
  return vocabulary;
} catch (const Json::exception& error) {
  throw Error(fmt::format("'{}' is no tokenizer: {}", path.string(), error.what()));
}

void take_gguf_patterns(const std::string& name, Vocabulary& vocabulary) {
  if (name == "llama-bpe" || name == "llama3" || name == "llama-v3") {
    vocabulary.patterns = {llama3_words(R"(\p{N}{1,3})")};
    vocabulary.takes_whole_words = true;
  } else if (name == "qwen2" || name == "deepseek-r1-qwen") {
    vocabulary.patterns = {llama3_words(R"(\p{N})")};
    vocabulary.composes_accents = true;
  } else if (name == "smollm" || name == "starcoder") {
    vocabulary.patterns = {R"(\p{N})", gpt2_words};
  } else if (name == "gpt-2") {
    vocabulary.patterns = {gpt2_words};
  } else {
    throw Error(
        fmt::format("the GGUF file splits words as '{}' does, which is not supported", name));
  }
}

}  // namespace

Vocabulary read_vocabulary(const std::filesystem::path& folder) {
  const std::filesystem::path whole = folder / "tokenizer.json";
  if (std::filesystem::exists(whole)) return from_tokenizer_json(whole);
  if (std::filesystem::exists(folder / "vocab.json")) return from_gpt2_files(folder);
  throw Error(fmt::format("'{}' has neither tokenizer.json nor vocab.json and merges.txt",
                          folder.string()));
}

Vocabulary vocabulary_of(const sinter::Gguf& file) {
  enum Kind : std::uint8_t { control = 3, user_defined = 4 };
  const auto key = [](const char* name) { return std::string("tokenizer.ggml.") + name; };
  const auto flag = [&](const char* name, bool usual) {
    return file.metadata.contains(key(name)) ? file.integer(key(name)) != 0 : usual;
  };
  const std::string& model = file.string(key("model"));
  if (model != "gpt2" && model != "llama")
    throw Error(fmt::format(
        "the GGUF file has a tokenizer of the kind '{}', which is not supported", model));
  Vocabulary vocabulary{.source = "the GGUF file", .spells_bytes = model == "gpt2"};
  const std::vector<std::string>& spellings = file.strings(key("tokens"));
  const std::vector<std::int64_t>& kinds = file.integers(key("token_type"));
  for (Token token = 0; token < std::ssize(spellings); ++token) {
    vocabulary.tokens.emplace(spellings[token], token);
    if (kinds.at(token) == control || kinds[token] == user_defined)
      vocabulary.added[spellings[token]] = {token, kinds[token] == control};
  }
  if (vocabulary.spells_bytes) {
    take_gguf_patterns(file.string(key("pre")), vocabulary);
    std::ranges::transform(file.strings(key("merges")), std::back_inserter(vocabulary.merges),
                           cut_at_space);
  } else {
    // The neighbours that make the token of the best score are joined first.
    const std::vector<double>& scores = file.numbers(key("scores"));
    std::vector<std::size_t> order(spellings.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::size_t token) { return scores.at(token); });
    for (const std::size_t token : order)
      std::ranges::move(halves_of(spellings[token], vocabulary),
                        std::back_inserter(vocabulary.merges));
    if (flag("add_space_prefix", true)) vocabulary.prefix = Vocabulary::Prefix::even_before_a_space;
  }
  if (flag("add_bos_token", !vocabulary.spells_bytes || vocabulary.takes_whole_words))
    vocabulary.start = {static_cast<Token>(file.integer(key("bos_token_id")))};
  return vocabulary;
}

}  // namespace examples
