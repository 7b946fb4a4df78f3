#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/splitter.h"

namespace nybble::text {

// How a family of byte-level vocabularies splits its text, where the file has only a name for that.
struct NamedSplitter {
  std::vector<std::string_view> names;   // As in a GGUF's tokenizer.ggml.pre.
  std::vector<std::string> expressions;  // Each splits the words of the one before.
  bool ignore_merges = false;
  bool adds_bos = false;  // Unless the file says.

  // Fails for any other name.
  static const NamedSplitter& find(std::string_view name);

  // Up to and including the byte-level spelling.
  void add_to(Splitter& splitter) const;
};

}  // namespace nybble::text
