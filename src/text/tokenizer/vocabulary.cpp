#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/utf8.h"

namespace nybble::text {

void Vocabulary::set(int64_t id, std::string_view spelling) {
  if (id < 0 || id >= kMostTokens) {
    fail("the token '{}' has the id {}, but ids run from 0 to {}. Download the file again.",
         printable(spelling.substr(0, 60)), id, kMostTokens - 1);
  }
  if (!std::in_range<uint16_t>(spelling.size()) || !std::in_range<uint32_t>(bytes_.size() + spelling.size())) {
    fail("token {} has {} bytes, which is too long for a vocabulary. Download the file again.", id, spelling.size());
  }
  if (id >= size()) entries_.resize(id + 1);
  entries_[id] = {static_cast<uint32_t>(bytes_.size()), static_cast<uint16_t>(spelling.size())};
  bytes_ += spelling;
  if (spelling.empty()) return;

  if (2 * ++used_slots_ > slots_.size()) grow();
  slots_[slot_of(spelling)] = static_cast<TokenId>(id);
}

size_t Vocabulary::slot_of(std::string_view spelling) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(spelling) & mask;
  while (slots_[slot] != kNoToken && this->spelling(slots_[slot]) != spelling) slot = (slot + 1) & mask;
  return slot;
}

void Vocabulary::grow() {
  for (const TokenId id : std::exchange(slots_, std::vector<TokenId>(4 * slots_.size(), kNoToken))) {
    if (id != kNoToken) slots_[slot_of(spelling(id))] = id;
  }
}

TokenId Vocabulary::find(std::string_view spelling) const { return slots_[slot_of(spelling)]; }

bool Vocabulary::is_piece(TokenId id) const {
  const std::string_view text = spelling(id);
  if (text.empty() || traits(id).is_outside) return false;
  // A control token of one character is the only way to write that character.
  return !traits(id).is_control || first_character(text).size == text.size();
}

TokenId Vocabulary::find_piece(std::string_view spelling) const {
  const TokenId id = find(spelling);
  return id != kNoToken && is_piece(id) ? id : kNoToken;
}

ByteTokens::ByteTokens(const Vocabulary& vocabulary, bool enabled) {
  for (size_t byte = 0; byte < ids_.size(); ++byte) {
    ids_[byte] = enabled ? vocabulary.find(fmt::format("<0x{:02X}>", byte)) : kNoToken;
  }
}

bool ByteTokens::can_spell(std::string_view bytes) const {
  return std::all_of(bytes.begin(), bytes.end(), [&](char byte) { return (*this)[byte] != kNoToken; });
}

}  // namespace nybble::text
