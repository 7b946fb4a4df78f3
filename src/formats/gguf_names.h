// What the names of GGUF files say, for choosing among them without reading them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nybble {

// STEM-00002-of-00003.gguf
struct GgufPartName {
  static std::optional<GgufPartName> parse(std::string_view path);

  std::string path_of(int64_t part) const;

  std::string stem;
  int64_t number = 1;  // From 1.
  int64_t count = 1;
  std::string extension;
};

// Drops what lies beside a model and is none itself: vision projectors, importance matrices and heads that draft
// tokens. Some models have such a word inside their own names, so those are dropped only in favour of others.
std::vector<std::string> without_gguf_sidecars(std::vector<std::string> paths);

// Among a folder's GGUF files, the vision projector of `model`: one that has its name, or any if all the models there
// have one name. The most exact that is no larger than fp16 wins.
std::optional<std::string> projector_for(const std::string& model, const std::vector<std::string>& paths);

bool are_parts_of_one_gguf(const std::string& a, const std::string& b);

// Whether `tag`, such as Q4_K_M, is a whole word of the path, in any case.
bool has_gguf_tag(std::string_view path, std::string_view tag);

// The models that `tag` names: those with exactly that tag if there are any, and else those that have it as a word.
std::vector<std::string> ggufs_with_tag(std::vector<std::string> paths, std::string_view tag);

}  // namespace nybble
