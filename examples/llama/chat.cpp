#include "chat.h"

#include <regex>

namespace llama {

Chat::Chat(const Published& published, std::string system)
    : tokenizer_(published.tokenizer), system_(std::move(system)) {
  const std::string& source = published.chat_template;
  const auto has = [&](const char* mark) { return source.find(mark) != std::string::npos; };
  if (!has("<|im_start|>") && !has("<|start_header_id|>") && !has("[INST]")) {
    throw sn::Error(source.empty()
                        ? "the model has no chat template, so it can only continue a text"
                        : "the model's chat template is none of ChatML, Llama 3's and Mistral's");
  }
  style_ = has("<|im_start|>") ? Style::chatml : has("[INST]") ? Style::mistral : Style::llama3;
  add_special(style_ == Style::chatml   ? "<|im_end|>"
              : style_ == Style::llama3 ? "<|eot_id|>"
                                        : "</s>");
  end_of_turn_ = std::exchange(tokens_, tokenizer_.vocabulary().start).back();
  std::smatch found;
  const std::regex spelled_out(R"(<\|im_start\|>system(?:\n|\\n)([^'"{}<]+)<\|im_end\|>)");
  if (system_.empty() && std::regex_search(source, found, spelled_out)) system_ = found[1];
}

void Chat::add_special(const std::string& name) {
  const auto found = tokenizer_.vocabulary().added.find(name);
  if (found == tokenizer_.vocabulary().added.end())
    throw sn::Error("the model's chat template needs the token " + name + ", which it lacks");
  tokens_.push_back(found->second.token);
}

void Chat::add_text(const std::string& text) {
  std::ranges::copy(tokenizer_.encode_plainly(text), std::back_inserter(tokens_));
}

void Chat::open(const std::string& role, const std::string& text) {
  if (style_ == Style::chatml) {
    if (has_begun_) add_text("\n");
    add_special("<|im_start|>");
    add_text(role + "\n" + text);
  } else {
    add_special("<|start_header_id|>");
    add_text(role);
    add_special("<|end_header_id|>");
    add_text("\n\n" + text);
  }
  has_begun_ = true;
}

std::vector<examples::Token> Chat::turn(const std::string& message) {
  const std::string system = std::exchange(system_, "");
  if (has_begun_) tokens_.push_back(end_of_turn_);
  if (style_ != Style::mistral) {
    for (const auto& [role, text] : {std::pair("system", &system), std::pair("user", &message)}) {
      if (text == &system && system.empty()) continue;
      open(role, *text);
      tokens_.push_back(end_of_turn_);
    }
    open("assistant", "");
    return std::exchange(tokens_, {});
  }
  has_begun_ = true;
  const std::string text = system.empty() ? message : system + "\n\n" + message;
  if (tokenizer_.vocabulary().added.contains("[INST]")) {
    add_special("[INST]");
    add_text(text);
    add_special("[/INST]");
  } else {
    add_text("[INST] " + text + " [/INST]");
  }
  return std::exchange(tokens_, {});
}

}  // namespace llama
