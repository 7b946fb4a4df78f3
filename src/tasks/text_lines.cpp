#include "tasks/text_lines.h"

#include <algorithm>

#include "base/error.h"
#include "formats/text.h"
#include "text/utf8.h"

namespace nybble {
namespace {

std::string with_line_feeds(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) result += text[at] == '\r' ? '\n' : text[at];
  }
  return result;
}

}  // namespace

std::string read_text(const Blob& file) {
  std::string content = with_line_feeds(in_context(file.name, [&] { return as_utf8(file.text()); }));
  const size_t valid = std::min(text::valid_utf8_size(content), content.find('\0'));
  if (valid != content.size()) {
    fail("{}: line {} is not UTF-8 text. Save the file as UTF-8.", file.name,
         1 + std::count(content.begin(), content.begin() + valid, '\n'));
  }
  return content;
}

std::vector<std::string> read_lines(const Blob& file) {
  const std::string content = read_text(file);
  std::vector<std::string> lines;
  for (std::string_view rest = content; !rest.empty();) {
    lines.emplace_back(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(std::min(lines.back().size() + 1, rest.size()));
  }
  return lines;
}

}  // namespace nybble
