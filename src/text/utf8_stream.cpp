#include "text/utf8_stream.h"

#include "text/utf8.h"

namespace nybble::text {

std::string Utf8Stream::push(std::string_view bytes) {
  held_ += bytes;
  std::string text;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const Utf8Character character = first_character(rest);
    if (character.state == Utf8Character::State::cut_short) break;
    text += character.is_whole() ? rest.substr(0, character.size) : kReplacementBytes;
    rest.remove_prefix(character.size);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string Utf8Stream::finish() {
  if (held_.empty()) return {};
  held_.clear();
  return std::string(kReplacementBytes);
}

}  // namespace nybble::text
