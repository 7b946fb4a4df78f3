#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace nybble::text::jinja {

struct Token {
  enum class Type : uint8_t {
    data,  // Text outside tags, after white space control.
    output_begin,
    statement_begin,
    tag_end,
    name,
    symbol,
    string,  // With its escapes resolved.
    integer,
    real,
    end,
  };

  Type type;
  int line;
  std::string text;
};

// Divides a template as Jinja does with trim_blocks and lstrip_blocks. The last token is `end`. Errors give the line.
std::vector<Token> tokenize(std::string_view source);

}  // namespace nybble::text::jinja
