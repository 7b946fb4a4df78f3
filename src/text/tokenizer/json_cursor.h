#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/mapped_file.h"
#include "text/tokenizer/vocabulary.h"

namespace nybble::text {

// The same file in UTF-8 with no byte order mark, copied only if it is not that already. Refuses a failed download.
Blob as_utf8_file(const Blob& file);

// Walks through JSON text and keeps none of it, not even the pages of a mapped file: as a tree, a large vocabulary
// would take hundreds of megabytes. Errors give the line.
class JsonCursor {
 public:
  explicit JsonCursor(std::string_view text, size_t offset = 0) : text_(text), at_(offset), released_(offset) {}

  size_t offset() const { return at_; }
  // The next byte that is not white space.
  char peek();
  void expect(char punctuation);

  // `read` must move the cursor past the value.
  void for_each_member(FunctionRef<void(std::string_view key)> read);
  void for_each_item(FunctionRef<void()> read);

  // Lies in the text, or in `buffer` if it has escapes.
  std::string_view string(std::string& buffer);
  // A number, true, false or null, as it is written.
  std::string_view word();
  double number();
  // Rounded as the tokenizers package rounds it, whose last bit decides between spellings of equal score.
  double score();
  // Past any value, whose brackets are only counted.
  void skip();

  // An object of spellings and their ids.
  void read_ids(Vocabulary& vocabulary);

 private:
  [[noreturn]] void refuse(std::string_view expected) const;
  void for_each_until(char closing, FunctionRef<void()> read);
  std::string_view raw_string();
  char32_t code_unit(std::string_view& escaped) const;

  std::string_view text_;
  size_t at_;
  size_t released_;
};

}  // namespace nybble::text
