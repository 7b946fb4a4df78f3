#include "text/tokenizer/merge_table.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace nybble::text {

MergeTable::MergeTable(const Vocabulary& vocabulary, size_t count, std::string continuation_prefix)
    : vocabulary_(&vocabulary), continuation_prefix_(std::move(continuation_prefix)) {
  constexpr size_t kMostMerges = 2 * Vocabulary::kMostTokens;
  if (count > kMostMerges) fail("it has {} merges, but at most {} fit. Download the file again.", count, kMostMerges);
  slots_.resize(count + count / 2 + 2);
}

TokenId MergeTable::required(std::string_view spelling) const {
  const TokenId id = vocabulary_->find(spelling);
  if (id == kNoToken) {
    fail("merge {} needs the token '{}', which is not in the vocabulary. Download the tokenizer again.", count_ + 1,
         printable(spelling.substr(0, 60)));
  }
  return id;
}

void MergeTable::add(std::string_view left, std::string_view right) {
  NYBBLE_ASSERT(count_ + 1 < slots_.size());
  joined_.assign(left).append(right.substr(std::min(continuation_prefix_.size(), right.size())));
  const Slot slot = {required(left), required(right), {count_, required(joined_)}};
  ++count_;
  if (vocabulary_->is_piece(slot.merge.result)) slots_[slot_of(slot.left, slot.right)] = slot;
}

void MergeTable::add(std::string_view line) {
  const size_t space = line.find(' ', 1);
  if (space == std::string_view::npos) {
    fail("merge {} is '{}', but must be two tokens with a space between them. Download the tokenizer again.",
         count_ + 1, printable(line.substr(0, 60)));
  }
  add(line.substr(0, space), line.substr(space + 1));
}

}  // namespace nybble::text
