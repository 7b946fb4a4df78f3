#include "text/tokenizer/detokenizer.h"

#include <charconv>
#include <optional>
#include <utility>

#include "formats/json.h"
#include "text/tokenizer/byte_level.h"
#include "text/tokenizer/splitter.h"

namespace nybble::text {

void Detokenizer::add_byte_level() {
  steps_.emplace_back([](Token& token) {
    std::optional<std::string> bytes = from_byte_level(token.text);
    // An added "ü" was found in the text as that letter, not as the byte that the letter stands for.
    if (bytes && (!token.is_added || valid_utf8_size(*bytes) == bytes->size())) token.text = *std::move(bytes);
  });
  is_fused_ = true;
}

void Detokenizer::add_replacement(Pattern pattern, std::string replacement) {
  steps_.emplace_back([pattern = std::move(pattern), replacement = std::move(replacement)](Token& token) {
    token.text = pattern.replace_all(token.text, replacement);
  });
}

void Detokenizer::add_byte_fallback() {
  steps_.emplace_back([](Token& token) {
    if (token.text.size() != 6 || !token.text.starts_with("<0x") || !token.text.ends_with('>')) return;
    uint8_t byte = 0;
    const char* const end = &token.text[5];
    if (std::from_chars(&token.text[3], end, byte, 16).ptr == end) token.text.assign(1, static_cast<char>(byte));
  });
}

void Detokenizer::add_first_space_removal() {
  steps_.emplace_back([](Token& token) {
    if (token.is_first && token.text.starts_with(' ')) token.text.erase(0, 1);
  });
}

void Detokenizer::add_sentencepiece(bool drops_first_space) {
  add_replacement(Pattern::literal(std::string(kSpaceMark)), " ");
  add_byte_fallback();
  if (drops_first_space) add_first_space_removal();
}

void Detokenizer::add_spaces_between(std::string continuation) {
  steps_.emplace_back([continuation = std::move(continuation)](Token& token) {
    if (token.is_first) return;
    if (!continuation.empty() && token.text.starts_with(continuation)) {
      token.text.erase(0, continuation.size());
    } else {
      token.text.insert(0, 1, ' ');
    }
  });
}

void Detokenizer::add_word_piece_cleanup() { add_replacement(Pattern::regex(R"( (?=[.?!,]|n't|'m|'s|'ve|'re))"), ""); }

void Detokenizer::add_strip(const Json& strip) {
  steps_.emplace_back([content = strip.get<std::string>("content"), start = strip.get<int64_t>("start"),
                       stop = strip.get<int64_t>("stop"), is_fused = is_fused_](Token& token) {
    if (content.empty()) return;
    std::string_view text = token.text;
    for (int64_t left = !is_fused || token.is_first ? start : 0; left > 0 && text.starts_with(content); --left) {
      text.remove_prefix(content.size());
    }
    for (int64_t left = !is_fused || token.is_last ? stop : 0; left > 0 && text.ends_with(content); --left) {
      text.remove_suffix(content.size());
    }
    token.text = std::string(text);
  });
}

void Detokenizer::add_from_json(const Json& decoder, std::optional<bool> adds_space) {
  const auto type = decoder.get<std::string>("type");
  if (type == "Sequence") {
    for (const Json& step : decoder.at("decoders").items()) add_from_json(step, adds_space);
  } else if (type == "ByteLevel") {
    add_byte_level();
  } else if (type == "Replace") {
    if (is_fused_ && decoder.at("pattern").find("Regex")) {
      decoder.at("pattern").refuse("a plain string, as an expression over the whole text cannot stream");
    }
    add_replacement(Pattern::from_json(decoder.at("pattern")), decoder.get<std::string>("content"));
  } else if (type == "ByteFallback") {
    add_byte_fallback();
  } else if (type == "Fuse") {
    is_fused_ = true;
  } else if (type == "Strip") {
    add_strip(decoder);
  } else if (type == "Metaspace") {
    add_replacement(Pattern::literal(decoder.get<std::string>("replacement")), " ");
    if (space_prefix_of(decoder, adds_space) != SpacePrefix::never) add_first_space_removal();
  } else if (type == "WordPiece") {
    add_spaces_between(decoder.get_or<std::string>("prefix", "##"));
    if (decoder.get_or("cleanup", true)) add_word_piece_cleanup();
  } else if (type == "BPEDecoder") {
    steps_.emplace_back([suffix = Pattern::literal(decoder.get<std::string>("suffix"))](Token& token) {
      token.text = suffix.replace_all(token.text, token.is_last ? "" : " ");
    });
  } else {
    decoder.at("type").refuse(
        "a decoder that nybble has: BPEDecoder, ByteFallback, ByteLevel, Fuse, Metaspace, Replace, Sequence, Strip or "
        "WordPiece");
  }
}

std::string Detokenizer::apply(Token token) const {
  for (const auto& step : steps_) step(token);
  return std::move(token.text);
}

}  // namespace nybble::text
