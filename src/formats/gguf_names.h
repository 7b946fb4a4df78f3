// What the names of GGUF files say, for choosing among them without reading them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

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

// A vision projector lies beside its language model, and is no model of its own.
bool is_gguf_projector(std::string_view path);

bool are_parts_of_one_gguf(const std::string& a, const std::string& b);

// Whether `tag`, such as Q4_K_M, is a whole word of the path, in any case.
bool has_gguf_tag(std::string_view path, std::string_view tag);

}  // namespace nybble
