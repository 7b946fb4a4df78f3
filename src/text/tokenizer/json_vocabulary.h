// The large parts of tokenizers' JSON files, which as a tree would take hundreds of megabytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "text/tokenizer/merge_table.h"
#include "text/tokenizer/vocabulary.h"

namespace nybble::text {

// The same file in UTF-8 with no byte order mark, copied only if it is not that already. Refuses a failed download.
Blob as_utf8_file(const Blob& file);

// Of vocab.json: an object of spellings and their ids.
void read_vocab_json(std::string_view text, Vocabulary& vocabulary);

// They wait as text until it is known which tokens are special.
class ListedMerges {
 public:
  void add_spelling(std::string_view spelling, bool is_whole_line);
  size_t count() const { return halves_ / 2; }
  void add_to(MergeTable& table) const;

 private:
  struct Spelling {
    uint32_t size : 31;
    uint32_t is_whole_line : 1;
  };

  std::string bytes_;
  std::vector<Spelling> spellings_;
  size_t halves_ = 0;
};

// What tokenizer.json holds besides the vocabulary.
struct JsonOutline {
  std::string settings;  // The file with empty lists for the model's "vocab" and "merges".
  bool has_scores = false;
  std::vector<double> scores;
  ListedMerges merges;
};

JsonOutline read_outline(std::string_view text, Vocabulary& vocabulary);

}  // namespace nybble::text
