#include "formats/gguf_names.h"

#include <fmt/core.h>

#include "formats/text.h"

namespace nybble {

std::optional<GgufPartName> GgufPartName::parse(std::string_view path) {
  constexpr size_t kEndingSize = std::string_view("-00002-of-00003.gguf").size();
  if (path.size() < kEndingSize) return std::nullopt;
  const std::string_view ending = path.substr(path.size() - kEndingSize);
  const std::optional<uint64_t> number = parse_unsigned(ending.substr(1, 5));
  const std::optional<uint64_t> count = parse_unsigned(ending.substr(10, 5));
  const std::string_view extension = ending.substr(15);
  if (!number || !count || ending[0] != '-' || ending.substr(6, 4) != "-of-" || lower_case(extension) != ".gguf")
    return std::nullopt;
  return GgufPartName{std::string(path.substr(0, path.size() - kEndingSize)), static_cast<int64_t>(*number),
                      static_cast<int64_t>(*count), std::string(extension)};
}

std::string GgufPartName::path_of(int64_t part) const {
  return fmt::format("{}-{:05}-of-{:05}{}", stem, part, count, extension);
}

bool is_gguf_projector(std::string_view path) { return contains(lower_case(path), "mmproj"); }

bool are_parts_of_one_gguf(const std::string& a, const std::string& b) {
  const std::optional<GgufPartName> first = GgufPartName::parse(a);
  const std::optional<GgufPartName> second = GgufPartName::parse(b);
  return first && second && first->stem == second->stem && first->count == second->count;
}

bool has_gguf_tag(std::string_view path, std::string_view tag) {
  const std::string text = "/" + lower_case(path) + "/";
  const std::string word = lower_case(tag);
  for (size_t at = text.find(word, 1); at < text.size() - word.size(); at = text.find(word, at + 1)) {
    // An underscore goes on with the word: Q4_K is not Q4_K_M.
    if (contains("/-._ ", text.substr(at - 1, 1)) && contains("/-. ", text.substr(at + word.size(), 1))) return true;
  }
  return false;
}

}  // namespace nybble
