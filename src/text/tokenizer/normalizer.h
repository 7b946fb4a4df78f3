#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/character_map.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/unicode.h"

namespace nybble::text {

struct BertNormalization {
  bool clean_text = true;
  bool isolate_ideographs = true;
  bool lower_case = true;
  std::optional<bool> strip_accents;  // Follows `lower_case` unless given.
};

// Rewrites a text before it is split into words, in the order in which steps were added.
class Normalizer {
 public:
  // The "normalizer" of a tokenizer.json.
  void add_from_json(const Json& normalizer);

  void add_lower_case() { steps_.emplace_back(unicode_lower_case); }
  void add_normal_form(NormalForm form);
  void add_replacement(Pattern pattern, std::string replacement);
  // An empty text stays empty. With `only_at_start`, the text after an added token gets none.
  void add_prefix(std::string prefix, bool only_at_start = false);
  // It leaves the spellings in `kept` as they are.
  void add_character_map(CharacterMap map, std::vector<std::string> kept);
  void add_bert(const BertNormalization& options);
  void add_steps_of(const Normalizer& other);

  bool empty() const { return steps_.empty(); }
  std::string apply(std::string_view text, bool starts_input = true) const;

 private:
  std::vector<std::function<std::string(std::string_view)>> steps_;
  std::optional<size_t> start_only_step_;
};

}  // namespace nybble::text
