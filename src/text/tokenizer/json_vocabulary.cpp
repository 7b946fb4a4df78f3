#include "text/tokenizer/json_vocabulary.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/json_parser.h"
#include "formats/sniff.h"
#include "formats/text.h"

namespace nybble::text {
namespace {

using EventKind = JsonEvent::Kind;

// Rounded as the tokenizers package rounds it, whose last bit decides between spellings of equal score. It turns the
// digits into a double, and then divides by a power of ten.
double score_of(const JsonEvent& number) {
  constexpr size_t kMostDigits = 19;
  if (number.kind == EventKind::integer) return static_cast<double>(number.integer);
  const std::string_view written = number.text;
  const size_t point = written.find_first_not_of("-0123456789");
  if (point == std::string_view::npos || written.find_first_of("eE") != std::string_view::npos ||
      written.size() - (written.starts_with('-') ? 2 : 1) > kMostDigits)
    return number.real;
  uint64_t digits = 0;
  for (const char letter : written) {
    if (letter >= '0') digits = 10 * digits + (letter - '0');
  }
  double divisor = 1;
  for (size_t place = point + 1; place < written.size(); ++place) divisor *= 10;
  return std::copysign(static_cast<double>(digits) / divisor, number.real);
}

// Each `take` is given the events inside one list or object.
class PartReader {
 public:
  PartReader(std::string_view text, Vocabulary& vocabulary) : text_(text), vocabulary_(vocabulary) {}

  void take_id(const JsonEvent& event) {
    if (event.kind == EventKind::key) {
      spelling_ = event.text;
      return;
    }
    const bool is_whole =
        event.kind == EventKind::real && event.real == std::trunc(event.real) && std::abs(event.real) <= 0x1p53;
    require(event.kind == EventKind::integer || is_whole, event, "a whole number");
    vocabulary_.set(is_whole ? static_cast<int64_t>(event.real) : event.integer, spelling_);
  }

  void take_scored_piece(const JsonEvent& event, std::vector<double>& scores) {
    const bool is_number = event.kind == EventKind::real || event.kind == EventKind::integer;
    step_through_pair(event, is_number, "a spelling and its score");
    if (event.kind == EventKind::string) vocabulary_.set(std::ssize(scores), event.text);
    if (is_number) scores.push_back(score_of(event));
  }

  void take_merge(const JsonEvent& event, ListedMerges& merges) {
    const bool is_string = event.kind == EventKind::string;
    const bool is_whole_line = is_string && place_in_pair_ == 0;
    if (!is_whole_line) step_through_pair(event, is_string, "a pair of spellings");
    if (is_string && !(is_whole_line && event.text.starts_with("#version")))
      merges.add_spelling(event.text, is_whole_line);
  }

  void require(bool holds, const JsonEvent& event, std::string_view expected) const {
    if (holds) return;
    fail("line {} should have {}. Correct it, or download the file again.",
         1 + std::ranges::count(text_.substr(0, event.end - 1), '\n'), expected);
  }

 private:
  // A list of a string and one more value.
  void step_through_pair(const JsonEvent& event, bool suits_second, std::string_view expected) {
    const bool suits[] = {event.kind == EventKind::open_list, event.kind == EventKind::string, suits_second,
                          event.kind == EventKind::close};
    require(suits[place_in_pair_], event, expected);
    place_in_pair_ = (place_in_pair_ + 1) % std::size(suits);
  }

  std::string_view text_;
  Vocabulary& vocabulary_;
  std::string spelling_;
  size_t place_in_pair_ = 0;
};

}  // namespace

Blob as_utf8_file(const Blob& file) {
  refuse_placeholder(file);
  const std::string_view text = file.text();
  if (text.starts_with(kUtf8Mark)) return {file.name, file.bytes.subspan(kUtf8Mark.size()), file.owner};
  if (!has_utf16_mark(text)) return file;
  const auto copy = std::make_shared<std::string>(in_context(file.name, [&] { return as_utf8(text); }));
  return {file.name, std::as_bytes(std::span(*copy)), copy};
}

void read_vocab_json(std::string_view text, Vocabulary& vocabulary) {
  PartReader reader(text, vocabulary);
  for_each_json_event(text, [&](const JsonEvent& event) {
    if (event.depth > 0) return reader.take_id(event);
    reader.require(event.kind == EventKind::open_object || event.kind == EventKind::close, event, "an object");
  });
}

void ListedMerges::add_spelling(std::string_view spelling, bool is_whole_line) {
  bytes_ += spelling;
  spellings_.push_back({static_cast<uint32_t>(spelling.size()), is_whole_line ? 1U : 0U});
  halves_ += is_whole_line ? 2 : 1;
}

void ListedMerges::add_to(MergeTable& table) const {
  std::string_view rest = bytes_;
  const auto next = [&](const Spelling& spelling) {
    return std::exchange(rest, rest.substr(spelling.size)).substr(0, spelling.size);
  };
  for (auto spelling = spellings_.begin(); spelling != spellings_.end(); ++spelling) {
    const std::string_view first = next(*spelling);
    spelling->is_whole_line != 0 ? table.add(first) : table.add(first, next(*++spelling));
  }
}

JsonOutline read_outline(std::string_view text, Vocabulary& vocabulary) {
  enum class Part : uint8_t { none, ids, scored_pieces, merges };
  constexpr int kModelDepth = 2;  // Of the model's members.
  JsonOutline outline;
  PartReader reader(text, vocabulary);
  std::string keys[kModelDepth + 1];
  Part part = Part::none;
  size_t copied = 0;
  for_each_json_event(text, [&](const JsonEvent& event) {
    if (event.depth > kModelDepth) {
      if (part == Part::ids) reader.take_id(event);
      if (part == Part::scored_pieces) reader.take_scored_piece(event, outline.scores);
      if (part == Part::merges) reader.take_merge(event, outline.merges);
    } else if (event.kind == EventKind::key) {
      keys[event.depth] = event.text;
    } else if (std::exchange(part, Part::none) != Part::none) {
      copied = event.end;
    } else if (event.depth == kModelDepth && keys[1] == "model" && event.kind != EventKind::null &&
               (keys[kModelDepth] == "vocab" || keys[kModelDepth] == "merges")) {
      const bool is_vocab = keys[kModelDepth] == "vocab";
      const bool has_ids = is_vocab && event.kind == EventKind::open_object;
      reader.require(has_ids || event.kind == EventKind::open_list, event, "a list");
      part = has_ids ? Part::ids : is_vocab ? Part::scored_pieces : Part::merges;
      outline.has_scores = outline.has_scores || part == Part::scored_pieces;
      outline.settings.append(text.substr(copied, event.end - 1 - copied)).append("[]");
    }
  });
  outline.settings += text.substr(copied);
  if (vocabulary.size() == 0) fail("it has no 'model.vocab', or an empty one. Download the file again.");
  return outline;
}

}  // namespace nybble::text
