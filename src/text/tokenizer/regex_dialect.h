#pragma once

#include <string>
#include <string_view>

namespace nybble::text {

// Tokenizers' expressions are written for Oniguruma, where \s, \w, \b, \h, $, {n,m}+, script names and nested classes
// mean something else than in PCRE2. Gives the same expression for PCRE2 in UTF mode, or names what it cannot
// translate.
std::string translate_for_pcre2(std::string_view oniguruma);

}  // namespace nybble::text
