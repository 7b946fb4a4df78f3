#include "text/chat_files.h"

#include <utility>

#include "base/error.h"
#include "formats/gguf.h"
#include "formats/json.h"
#include "formats/sniff.h"
#include "formats/text.h"

namespace nybble::text {
namespace {

// The variable's name, and the GGUF key's. "seperator" is how GGUF spells it.
constexpr std::pair<std::string_view, std::string_view> kGgufTokens[] = {
    {"bos", "bos"},     {"eos", "eos"}, {"unk", "unknown"}, {"sep", "seperator"},
    {"pad", "padding"}, {"cls", "cls"}, {"mask", "mask"},
};

// What transformers' tokenizer classes assume where a config is silent.
struct ImpliedToken {
  std::string_view tokenizer_class;
  const char* variable;
  const char* spelling;
};

constexpr ImpliedToken kImpliedTokens[] = {
    {"LlamaTokenizer", "bos_token", "<s>"},          {"LlamaTokenizer", "eos_token", "</s>"},
    {"LlamaTokenizer", "unk_token", "<unk>"},        {"GemmaTokenizer", "bos_token", "<bos>"},
    {"GemmaTokenizer", "eos_token", "<eos>"},        {"Qwen2Tokenizer", "eos_token", "<|endoftext|>"},
    {"GPT2Tokenizer", "bos_token", "<|endoftext|>"}, {"GPT2Tokenizer", "eos_token", "<|endoftext|>"},
};

ChatFiles chat_files_in(const Gguf& gguf) {
  const auto source_at = [&](std::string_view key) -> std::optional<TemplateSource> {
    if (!gguf.has(key)) return std::nullopt;
    return TemplateSource{fmt::format("{}: {}", gguf.name(), key), gguf.get<std::string>(key)};
  };
  ChatFiles files{source_at("tokenizer.chat_template"), source_at("tokenizer.chat_template.tool_use")};
  if (!files.usual && !files.for_tools) return files;
  const auto tokens = gguf.get_or<std::vector<std::string_view>>("tokenizer.ggml.tokens", {});
  for (const auto& [variable, name] : kGgufTokens) {
    // Converters write -1, often as an unsigned number, for a token that the model lacks.
    const auto id = gguf.get_or<int64_t>(fmt::format("tokenizer.ggml.{}_token_id", name), -1);
    if (id >= 0 && id < std::ssize(tokens)) files.special_tokens[fmt::format("{}_token", variable)] = tokens[id];
  }
  return files;
}

std::optional<TemplateSource> template_file(const ModelSource& source, const std::string& path) {
  const std::optional<Blob> file = source.open_config(path);
  if (!file) return std::nullopt;
  // A template may well begin with a tag such as <html>, but a saved web page has no Jinja in it.
  if (!contains(file->text(), "{%") && !contains(file->text(), "{{")) refuse_placeholder(*file);
  return TemplateSource{file->name, in_context(file->name, [&] { return as_utf8(file->text()); })};
}

// "chat_template" is one template, or several by name, in a list or an object.
void add_templates(ChatFiles& files, const Json& config, const std::string& file_name) {
  const std::optional<Json> entry = config.find("chat_template");
  if (!entry) return;
  const auto add = [&](std::string_view name, const Json& text) {
    if (name == "default") files.usual = {file_name + ": chat_template", text.as<std::string>()};
    if (name == "tool_use") files.for_tools = {file_name + ": chat_template 'tool_use'", text.as<std::string>()};
  };
  if (entry->is_array()) {
    for (const Json& item : entry->items()) add(item.get<std::string>("name"), item.at("template"));
  } else if (entry->is_object()) {
    for (const auto& [name, text] : entry->members()) add(name, text);
  } else {
    add("default", *entry);
  }
  if (!files.usual && !files.for_tools) entry->refuse("a template, or a list with one named \"default\"");
}

// A token is a string, or an object that holds one. Other members, such as "add_bos_token", are settings.
void add_special_tokens(ChatFiles& files, const Json& config, std::string_view suffix = "_token") {
  for (const auto& [name, member] : config.members()) {
    if (name == "extra_special_tokens" && member.is_object()) add_special_tokens(files, member, "");
    if (member.is_null()) files.special_tokens.erase(name);
    const std::optional<Json> spelling = member.is_object() ? member.find("content") : member;
    if (name.ends_with(suffix) && spelling && spelling->is_string())
      files.special_tokens[name] = spelling->as<std::string>();
  }
}

void add_implied_tokens(ChatFiles& files, const Json& config) {
  const auto tokenizer_class = config.get_or<std::string>("tokenizer_class", "");
  for (const ImpliedToken& token : kImpliedTokens) {
    if (tokenizer_class.starts_with(token.tokenizer_class)) files.special_tokens[token.variable] = token.spelling;
  }
}

}  // namespace

ChatFiles read_chat_files(const ModelSource& source) {
  if (source.kind == ModelSource::Kind::gguf) return chat_files_in(Gguf::parse(source.description()));

  ChatFiles files{template_file(source, "chat_template.jinja")};
  if (files.usual) files.for_tools = template_file(source, "additional_chat_templates/tool_use.jinja");
  const auto has_template = [&] { return files.usual || files.for_tools; };

  bool is_config_complete = false;
  if (const std::optional<Blob> file = source.open_config("tokenizer_config.json")) {
    const Json config = Json::parse(*file);
    if (!has_template()) add_templates(files, config, file->name);
    add_implied_tokens(files, config);
    add_special_tokens(files, config);
    is_config_complete = config.find("added_tokens_decoder").has_value();
  }
  // This one belongs to a multimodal processor, so the tokenizer's own template comes first.
  if (const std::optional<Blob> file = has_template() ? std::nullopt : source.open_config("chat_template.json"))
    add_templates(files, Json::parse(*file), file->name);
  if (!has_template() || is_config_complete) return files;

  if (const std::optional<Blob> file = source.open_config("special_tokens_map.json"))
    add_special_tokens(files, Json::parse(*file));
  return files;
}

}  // namespace nybble::text
