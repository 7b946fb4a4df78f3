#include "formats/gguf_names.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <functional>
#include <tuple>

#include "formats/text.h"

namespace nybble {
namespace {

constexpr auto kSidecarWords = std::to_array<std::string_view>({"imatrix", "mtp-", "dflash-", "eagle3-", "dspark-"});
// Before a tag, these name another recipe: UD-Q4_K_M is not Q4_K_M.
constexpr auto kTagQualifiers = std::to_array<std::string_view>({"ud", "i1"});

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_sidecar(const std::string& path) {
  const std::string name = lower_case(file_name_of(path));
  return contains(name, "mmproj") ||
         std::ranges::any_of(kSidecarWords, [&](std::string_view word) { return name.starts_with(word); });
}

bool has_no_sidecar_word(const std::string& path) {
  return std::ranges::none_of(kSidecarWords, [&](std::string_view word) { return contains(file_name_of(path), word); });
}

bool has_exact_tag(const std::string& path, std::string_view tag) {
  const std::optional<GgufPartName> part = GgufPartName::parse(path);
  std::string stem = lower_case(part ? part->stem : path.substr(0, path.rfind('.')));
  std::ranges::replace_if(stem, [](char c) { return contains("/. ", {&c, 1}); }, '-');
  const auto ends_with_word = [&](std::string_view word) { return ("-" + stem).ends_with("-" + lower_case(word)); };
  return ends_with_word(tag) && std::ranges::none_of(kTagQualifiers, [&](std::string_view qualifier) {
           return ends_with_word(fmt::format("{}-{}", qualifier, tag));
         });
}

template <class Test>
void keep_only_if_any(std::vector<std::string>& paths, const Test& is_preferred) {
  if (std::ranges::any_of(paths, is_preferred))
    std::erase_if(paths, [&](const std::string& path) { return !is_preferred(path); });
}

// In lower case, without the words that tell a model's files apart, such as the type of the weights.
std::string plain_name(const std::string& path) {
  constexpr auto kTypeWords =
      std::to_array<const char*>({"q[1-8]", "q[1-8]_*", "[it]q[1-8]*", "f16", "bf16", "fp16", "f32", "fp32", "??fp4*",
                                  "ud", "i1", "mmproj", "model", "gguf"});
  const std::optional<GgufPartName> part = GgufPartName::parse(path);
  const std::string name = lower_case(file_name_of(part ? part->stem : path));
  std::string plain;
  for (std::string_view rest = name; !rest.empty();) {
    const std::string word(rest.substr(0, rest.find_first_of("-. ")));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    if (std::ranges::none_of(kTypeWords, [&](const char* pattern) { return fnmatch(pattern, word.c_str(), 0) == 0; }))
      plain += word + '-';
  }
  return plain;
}

}  // namespace

std::optional<std::string> projector_for(const std::string& model, const std::vector<std::string>& paths) {
  const auto has_its_name = [name = plain_name(model)](const std::string& path) { return plain_name(path) == name; };
  std::vector<std::string> projectors = paths;
  std::erase_if(projectors,
                [](const std::string& path) { return !contains(lower_case(file_name_of(path)), "mmproj"); });
  if (std::ranges::any_of(projectors, has_its_name) || !std::ranges::all_of(without_gguf_sidecars(paths), has_its_name))
    std::erase_if(projectors, std::not_fn(has_its_name));
  if (projectors.empty()) return std::nullopt;
  return std::ranges::min(projectors, {}, [](const std::string& path) {
    return std::tuple(!has_gguf_tag(path, "f16"), !has_gguf_tag(path, "bf16"), !has_gguf_tag(path, "q8_0"), path);
  });
}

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

std::vector<std::string> without_gguf_sidecars(std::vector<std::string> paths) {
  std::erase_if(paths, is_sidecar);
  keep_only_if_any(paths, has_no_sidecar_word);
  return paths;
}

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

std::vector<std::string> ggufs_with_tag(std::vector<std::string> paths, std::string_view tag) {
  std::erase_if(paths, [&](const std::string& path) { return !has_gguf_tag(path, tag); });
  paths = without_gguf_sidecars(std::move(paths));
  keep_only_if_any(paths, [&](const std::string& path) { return has_exact_tag(path, tag); });
  return paths;
}

}  // namespace nybble
