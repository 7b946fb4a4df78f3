#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/json.h"
#include "formats/model_source.h"
#include "text/tokenizer/added_tokens.h"

namespace nybble::text {

// An entry of "added_tokens" or "added_tokens_decoder", without its id.
AddedToken added_token_of(const Json& entry);

// What lies beside a vocabulary: tokenizer_config.json, and the older special_tokens_map.json and added_tokens.json.
// Any of them may be missing.
class TokenizerConfig {
 public:
  explicit TokenizerConfig(const ModelSource& source);

  bool exists() const { return config_.has_value(); }
  // See tolerates_unknown_settings.
  bool tolerates_unknown() const { return tolerates_unknown_; }
  std::optional<bool> flag(std::string_view key) const;
  // "bert" for BertTokenizerFast, or else the model's type without its dashes. Empty if nothing tells.
  std::string family() const;
  std::string model_type() const;

  // A role is "bos_token" or the like. A default counts where the files leave the role out.
  void set_defaults(std::initializer_list<std::pair<const char*, const char*>> spellings_by_role);
  TokenId id_of(std::string_view role, const Vocabulary& vocabulary) const;

  // A vocabulary file's own added tokens, followed by those that these files add or change.
  std::vector<AddedToken> with_added_tokens(std::vector<AddedToken> tokens, const Vocabulary& vocabulary) const;

 private:
  void read_special_tokens(const Json& file);

  FileOpener open_;
  bool tolerates_unknown_;
  std::optional<Json> config_;
  std::vector<AddedToken> numbered_;
  std::vector<AddedToken> unflagged_;  // Of added_tokens.json, which gives only ids.
  std::map<std::string, AddedToken, std::less<>> roles_;
  std::vector<AddedToken> extra_;  // Special, but with no role.
};

}  // namespace nybble::text
