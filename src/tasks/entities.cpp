#include "tasks/entities.h"

#include <algorithm>

#include "formats/text.h"

namespace nybble::tasks {
namespace {

bool starts_character(char byte) { return (static_cast<uint8_t>(byte) & 0xc0) != 0x80; }

// Of the scripts that put spaces between words: up to Sinhala, the extended Latin and Greek, and Hangul.
bool is_letter_at(std::string_view text, size_t place) {
  const std::string_view rest = text.substr(place);
  const auto is_between = [&](std::string_view first, std::string_view end) { return rest >= first && rest < end; };
  return is_between("0", ":") || is_between("A", "[") || is_between("a", "{") || is_between("\u00c0", "\u0e00") ||
         is_between("\u1e00", "\u2000") || is_between("\uac00", "\ud7b0");
}

bool continues_word(std::string_view text, text::ByteRange before, text::ByteRange token) {
  if (token.begin < before.end) return true;  // Both have bytes of one character.
  size_t last = before.end - 1;
  while (last > before.begin && !starts_character(text[last])) --last;
  return token.begin == before.end && is_letter_at(text, last) && is_letter_at(text, token.begin);
}

struct Tag {
  explicit Tag(std::string_view name) : kind(name) {
    if (name.size() < 3 || name[1] != '-' || !contains("BIESLU", name.substr(0, 1))) return;
    kind.remove_prefix(2);
    begins = contains("BSU", name.substr(0, 1));
  }

  std::string_view kind;
  bool begins = false;
};

struct Group {
  Tag tag;
  int64_t index;
  text::ByteRange bytes;
  double total = 0;
  int64_t count = 0;
};

}  // namespace

std::vector<Label> group_entities(std::string_view text, std::span<const text::ByteRange> tokens,
                                  std::span<const Prediction> predictions, const std::vector<std::string>& names,
                                  Aggregation aggregation) {
  std::vector<Group> groups;
  for (size_t index = 0; index < tokens.size(); ++index) {
    const text::ByteRange token = tokens[index];
    if (token.begin == token.end) continue;
    const bool is_inside_word =
        aggregation == Aggregation::first && !groups.empty() && continues_word(text, groups.back().bytes, token);
    if (!is_inside_word) {
      const Tag tag(names[predictions[index].index]);
      if (groups.empty() || tag.begins || tag.kind != groups.back().tag.kind)
        groups.push_back({tag, predictions[index].index, token});
      groups.back().total += predictions[index].probability;
      ++groups.back().count;
    }
    groups.back().bytes.end = token.end;
  }

  std::vector<Label> entities;
  size_t counted_bytes = 0;
  int64_t characters = 0;
  for (const auto& [tag, index, bytes, total, count] : groups) {
    if (tag.kind == "O") continue;
    characters += std::ranges::count_if(text.substr(counted_bytes, bytes.begin - counted_bytes), starts_character);
    counted_bytes = bytes.begin;
    const std::string_view spelled = text.substr(bytes.begin, bytes.end - bytes.begin);
    entities.push_back({std::string(tag.kind), static_cast<float>(total / static_cast<double>(count)), index,
                        std::string(spelled), characters,
                        characters + std::ranges::count_if(spelled, starts_character)});
  }
  return entities;
}

}  // namespace nybble::tasks
