#include "calibrate/journal.h"

#include <fmt/format.h>

#include "runtime/cache_folder.h"

namespace nybble::calibration {
namespace {

// An entry is cut into records of this size. The last is shorter, if need be empty.
constexpr size_t kJournalPiece = runtime::kLargestRecordFile / 4;

}  // namespace

std::string Journal::key_of(const std::string& name, size_t piece) {
  return *keys_.insert(fmt::format("journal {} {} {}", job_, name, piece)).first;
}

std::optional<std::string> Journal::read(const std::string& name) {
  std::string entry;
  while (const std::optional<std::string> piece = cache_.read_record(key_of(name, entry.size() / kJournalPiece))) {
    entry += *piece;
    if (piece->size() < kJournalPiece) return entry;
  }
  return std::nullopt;
}

void Journal::write(const std::string& name, std::string_view bytes) {
  for (size_t first = 0; first <= bytes.size(); first += kJournalPiece)
    cache_.write_record(key_of(name, first / kJournalPiece), bytes.substr(first, kJournalPiece));
}

void Journal::clear() const {
  for (const std::string& key : keys_) cache_.remove_record(key);
}

}  // namespace nybble::calibration
