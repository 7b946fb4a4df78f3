#include "base/error.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace nybble::text {
namespace {

[[noreturn]] void refuse_text() { fail("this build of nybble cannot handle text; that takes -DNYBBLE_TEXT=ON"); }

}  // namespace

// Neither class loads, so the other members only have to link.
// NOLINTBEGIN(*-convert-member-functions-to-static)
Tokenizer Tokenizer::load(const ModelSource& /*source*/, bool /*lowers_case*/) { refuse_text(); }
std::vector<TokenId> Tokenizer::encode(std::string_view /*text*/, const EncodeOptions& /*options*/) const {
  refuse_text();
}
std::vector<ByteRange> Tokenizer::locate(std::string_view /*text*/, std::span<const TokenId> /*ids*/) const {
  refuse_text();
}
std::string Tokenizer::decode(std::span<const TokenId> /*ids*/, bool /*spell_special*/) const { refuse_text(); }
std::string Tokenizer::bytes_of(TokenId /*id*/, bool /*is_first*/) const { refuse_text(); }
int64_t Tokenizer::size() const { refuse_text(); }
bool Tokenizer::is_special(TokenId /*id*/) const { refuse_text(); }
std::optional<TokenId> Tokenizer::find(std::string_view /*spelling*/) const { refuse_text(); }
std::optional<TokenId> Tokenizer::bos() const { refuse_text(); }
std::span<const TokenId> Tokenizer::end_tokens() const { refuse_text(); }
bool Tokenizer::truncates_left() const { refuse_text(); }
std::span<const TokenId> Tokenizer::prefix() const { refuse_text(); }
std::span<const TokenId> Tokenizer::suffix() const { refuse_text(); }
PairLayout Tokenizer::pair_layout() const { refuse_text(); }

std::optional<ChatTemplate> ChatTemplate::load(const ModelSource& /*source*/) { refuse_text(); }
MarkedText ChatTemplate::render(const Conversation& /*conversation*/) const { refuse_text(); }
bool ChatTemplate::mentions(std::string_view /*text*/) const { refuse_text(); }
// NOLINTEND(*-convert-member-functions-to-static)

}  // namespace nybble::text
