#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_source.h"
#include "text/marked_text.h"
#include "text/text_pair.h"
#include "text/token_id.h"

namespace nybble::text {

struct EncodeOptions {
  // Adds what the model expects around a text, such as BOS, or CLS and SEP.
  bool add_special = true;
  // A special token, or an added one that is spelled like one, is not recognised where it overlaps one of these.
  // In order, and apart.
  std::span<const ByteRange> literal;
};

// Immutable; copies share it, and any thread may use it.
class Tokenizer {
 public:
  // From the source's GGUF vocabulary or its tokenizer files. Errors name the file, and say so if there is none.
  // With `lowers_case`, whatever is not a special token is put in lower case before the tokenizer's own steps.
  static Tokenizer load(const ModelSource& source, bool lowers_case = false);

  // Takes any bytes, in time linear in their number.
  std::vector<TokenId> encode(std::string_view text, const EncodeOptions& options = {}) const;
  // The bytes of the text that each of its tokens stands for, without the spaces around them. The tokens are those
  // that `encode` gives without special ones.
  std::vector<ByteRange> locate(std::string_view text, std::span<const TokenId> ids) const;
  // Leaves out special tokens, unless asked to spell them. The bytes need not be valid UTF-8: see Utf8Stream.
  std::string decode(std::span<const TokenId> ids, bool spell_special = false) const;

  // The bytes that a token adds to a text, which need not be whole characters; none for an id past the vocabulary.
  // `is_first` is for tokenizers that drop the space in front of a text's first word.
  std::string bytes_of(TokenId id, bool is_first = false) const;

  int64_t size() const;
  bool is_special(TokenId id) const;
  std::optional<TokenId> find(std::string_view spelling) const;
  std::optional<TokenId> bos() const;
  // The tokens that the vocabulary itself says end a text or a turn.
  std::span<const TokenId> end_tokens() const;
  // Whether tokenizer.json cuts a long text at its start.
  bool truncates_left() const;
  // What EncodeOptions::add_special puts around a text.
  std::span<const TokenId> prefix() const;
  std::span<const TokenId> suffix() const;
  PairLayout pair_layout() const;

 private:
  struct Parts;
  explicit Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

}  // namespace nybble::text
