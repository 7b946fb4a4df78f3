#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "text/tokenizer/pattern.h"

namespace nybble::text {

// What SentencePiece writes for a space.
constexpr std::string_view kSpaceMark = "▁";

constexpr std::string_view kGpt2Expression =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// What becomes of the matches that a text is split at.
enum class Delimiter : uint8_t { removed, isolated, merged_with_previous, merged_with_next, contiguous };

// Where a Metaspace step puts its mark in front of a text.
enum class SpacePrefix : uint8_t { always, first, never };
SpacePrefix space_prefix_of(const Json& metaspace, std::optional<bool> adds_space);

// The pre-tokenizer: each step splits or rewrites the words of the one before.
class Splitter {
 public:
  struct Word {
    std::string_view text;
    bool starts_input = false;
  };

  // The "pre_tokenizer" of a tokenizer.json. `adds_space` outranks what its steps say of a space in front.
  void add_from_json(const Json& pre_tokenizer, std::optional<bool> adds_space = {});

  // With `inverted`, the delimiters are what lies between the matches.
  void add_split(Pattern pattern, Delimiter delimiter = Delimiter::isolated, bool inverted = false);
  // In front of each word that has none.
  void add_leading_space();
  void add_byte_level_spelling();
  void add_bert();
  // Writes each space as `mark`.
  void add_space_marks(std::string mark, SpacePrefix prefix);

  // No word is empty.
  void for_each_word(Word text, FunctionRef<void(std::string_view)> visit) const { run(0, text, visit); }

 private:
  using Emit = FunctionRef<void(Word)>;

  void add_fixed_length(const Json& length);
  void run(size_t step, Word word, FunctionRef<void(std::string_view)> visit) const;

  std::vector<std::function<void(Word, Emit)>> steps_;
};

}  // namespace nybble::text
