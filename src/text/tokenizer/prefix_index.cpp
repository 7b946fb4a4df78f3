#include "text/tokenizer/prefix_index.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

namespace nybble::text {

PrefixIndex::PrefixIndex(std::vector<Entry> entries) : entries_(std::move(entries)) {
  std::erase_if(entries_, [](const Entry& entry) { return entry.key.empty(); });
  std::sort(entries_.begin(), entries_.end(),
            [](const Entry& a, const Entry& b) { return std::tie(a.key, a.value) < std::tie(b.key, b.value); });
  const auto same_key = [](const Entry& a, const Entry& b) { return a.key == b.key; };
  entries_.erase(std::unique(entries_.begin(), entries_.end(), same_key), entries_.end());

  for (const Entry& entry : entries_) ++starts_[static_cast<uint8_t>(entry.key.front()) + 1];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

void PrefixIndex::for_each_prefix(std::string_view text, FunctionRef<void(const Entry&)> visit) const {
  auto first = entries_.begin() + starts_[static_cast<uint8_t>(text.front())];
  auto last = entries_.begin() + starts_[static_cast<uint8_t>(text.front()) + 1];
  // The keys in [first, last) share `depth` bytes with the text.
  for (size_t depth = 1; first != last; ++depth) {
    if (first->key.size() == depth) visit(*first++);
    if (depth == text.size()) return;
    const auto byte = static_cast<uint8_t>(text[depth]);
    first =
        std::partition_point(first, last, [&](const Entry& e) { return static_cast<uint8_t>(e.key[depth]) < byte; });
    last =
        std::partition_point(first, last, [&](const Entry& e) { return static_cast<uint8_t>(e.key[depth]) == byte; });
  }
}

}  // namespace nybble::text
