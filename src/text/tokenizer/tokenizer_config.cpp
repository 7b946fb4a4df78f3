#include "text/tokenizer/tokenizer_config.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "formats/companion_files.h"
#include "formats/text.h"

namespace nybble::text {
namespace {

AddedToken special_token_of(const Json& entry) {
  AddedToken token = entry.is_object() ? added_token_of(entry) : AddedToken{entry.as<std::string>()};
  token.special = true;
  return token;
}

int64_t added_id_of(const Json& id) {
  if (id.as<int64_t>() < 0 || id.as<int64_t>() >= Vocabulary::kMostTokens) id.refuse("a token's id");
  return id.as<int64_t>();
}

}  // namespace

AddedToken added_token_of(const Json& entry) {
  const bool special = entry.get_or("special", false);
  return {.spelling = entry.get<std::string>("content"),
          .special = special,
          .single_word = entry.get_or("single_word", false),
          .strips_left = entry.get_or("lstrip", false),
          .strips_right = entry.get_or("rstrip", false),
          .normalized = entry.get_or("normalized", !special)};
}

TokenizerConfig::TokenizerConfig(const ModelSource& source)
    : open_(source.open_config), tolerates_unknown_(tolerates_unknown_settings(source)) {
  if (const std::optional<Blob> file = open_("tokenizer_config.json")) {
    config_ = Json::parse(*file);
    read_special_tokens(*config_);
  }
  // Files that have this list have no need of the older two.
  if (const std::optional<Json> list = config_ ? config_->find("added_tokens_decoder") : std::nullopt) {
    for (const auto& [key, entry] : list->members()) {
      const std::optional<uint64_t> id = parse_unsigned(key);
      if (!id || *id >= Vocabulary::kMostTokens) entry.refuse("listed under a token's id");
      numbered_.push_back(added_token_of(entry));
      numbered_.back().id = static_cast<int64_t>(*id);
    }
  } else {
    if (const std::optional<Blob> file = open_("special_tokens_map.json")) read_special_tokens(Json::parse(*file));
    if (const std::optional<Blob> file = open_("added_tokens.json")) {
      for (const auto& [spelling, id] : Json::parse(*file).members()) unflagged_.push_back({spelling, added_id_of(id)});
    }
  }
  std::sort(numbered_.begin(), numbered_.end(), [](const AddedToken& a, const AddedToken& b) { return a.id < b.id; });
}

void TokenizerConfig::read_special_tokens(const Json& file) {
  for (const char* role :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
    if (const std::optional<Json> entry = file.find(role)) roles_[role] = special_token_of(*entry);
  }
  // A model may have roles of its own, such as image_token.
  for (const auto& [key, entry] : file.members()) {
    const bool is_token = entry.is_string() || (entry.is_object() && entry.has("content"));
    if (is_token && key.ends_with("_token") && !roles_.contains(key)) extra_.push_back(special_token_of(entry));
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    const std::optional<Json> list = file.find(key);
    if (!list) continue;
    if (list->is_object()) {
      for (const auto& [name, entry] : list->members()) extra_.push_back(special_token_of(entry));
    } else {
      for (const Json& entry : list->items()) extra_.push_back(special_token_of(entry));
    }
  }
}

std::optional<bool> TokenizerConfig::flag(std::string_view key) const {
  const std::optional<Json> value = config_ ? config_->find(key) : std::nullopt;
  return value ? std::optional(value->as<bool>()) : std::nullopt;
}

std::string TokenizerConfig::family() const {
  if (const std::optional<Json> type = config_ ? config_->find("tokenizer_class") : std::nullopt) {
    const auto name = type->as<std::string>();
    return lower_case(name.substr(0, name.find("Tokenizer")));
  }
  std::string type = model_type();
  std::erase_if(type, [](char letter) { return letter == '-' || letter == '_'; });
  return type;
}

std::string TokenizerConfig::model_type() const {
  const std::optional<Blob> model = open_("config.json");
  return model ? Json::parse(*model).get_or<std::string>("model_type", "") : "";
}

void TokenizerConfig::set_defaults(std::initializer_list<std::pair<const char*, const char*>> spellings_by_role) {
  for (const auto& [role, spelling] : spellings_by_role) {
    // In RoBERTa and its kin, the mask stands for a word with its space.
    const bool strips_left = std::string_view(spelling) == "<mask>";
    roles_.try_emplace(role, AddedToken{.spelling = spelling, .special = true, .strips_left = strips_left});
  }
}

TokenId TokenizerConfig::id_of(std::string_view role, const Vocabulary& vocabulary) const {
  const auto found = roles_.find(role);
  return found == roles_.end() ? kNoToken : vocabulary.find(found->second.spelling);
}

std::vector<AddedToken> TokenizerConfig::with_added_tokens(std::vector<AddedToken> tokens,
                                                           const Vocabulary& vocabulary) const {
  tokens.insert(tokens.end(), numbered_.begin(), numbered_.end());
  std::unordered_map<std::string, size_t> places;
  for (size_t place = 0; place < tokens.size(); ++place) places[tokens[place].spelling] = place;
  const size_t flagged = tokens.size();
  const auto add_if_new = [&](const AddedToken& token) -> size_t {
    const auto [place, is_new] = places.try_emplace(token.spelling, tokens.size());
    if (is_new) tokens.push_back(token);
    return place->second;
  };
  for (const AddedToken& token : unflagged_) add_if_new(token);

  // A token that has no id anywhere has no row in the model either.
  const auto exists = [&](const AddedToken& token) {
    return places.contains(token.spelling) || vocabulary.find(token.spelling) != kNoToken;
  };
  for (const auto& [role, token] : roles_) {
    if (exists(token)) tokens[add_if_new(token)].special = true;
  }
  for (const AddedToken& token : extra_) {
    if (!exists(token)) continue;
    if (const size_t place = add_if_new(token); place >= flagged) tokens[place].special = true;
  }
  return tokens;
}

}  // namespace nybble::text
