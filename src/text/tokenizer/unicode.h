// What tokenizers need to know of Unicode. Bytes that are not UTF-8 pass through unchanged.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace nybble::text {

bool is_white_space(char32_t code);
bool is_word_character(char32_t code);
bool is_combining_mark(char32_t code);
bool is_nonspacing_mark(char32_t code);
// Control, format and private-use characters.
bool is_invisible(char32_t code);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

// `write` appends to the result what stands for each character.
std::string map_characters(std::string_view text, FunctionRef<void(char32_t code, std::string& result)> write);
std::string without_characters(std::string_view text, bool (*is_unwanted)(char32_t));
// Character by character, so a final sigma is like any other.
std::string unicode_lower_case(std::string_view text);

enum class NormalForm : uint8_t { nfc, nfd, nfkc, nfkd };
std::string in_normal_form(std::string_view text, NormalForm form);

// Extended grapheme clusters.
void for_each_grapheme(std::string_view text, FunctionRef<void(std::string_view)> visit);

}  // namespace nybble::text
