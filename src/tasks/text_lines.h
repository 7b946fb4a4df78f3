#pragma once

#include <string>
#include <vector>

#include "base/mapped_file.h"

namespace nybble {

// A text file's content as UTF-8, from UTF-8 or UTF-16, without a byte order mark, and with LF for every CRLF and CR.
// Errors name the file and the line.
std::string read_text(const Blob& file);

// Its lines, blank ones too. The last needs no ending.
std::vector<std::string> read_lines(const Blob& file);

}  // namespace nybble
