#include "text/utf8_stream.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

namespace nybble::text {
namespace {

TEST(Utf8Stream, HoldsBackAnIncompleteCharacter) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\xA6"), "");
  EXPECT_EQ(stream.push("\x99z\xC3"), "🦙z");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.finish(), "");
}

TEST(Utf8Stream, ReplacesInvalidBytesAsTheStandardDoesWhereverThePiecesAreCut) {
  const std::pair<std::string, std::string> cases[] = {
      {"é€🦙", "é€🦙"},
      {"\x80x\xFF", "\uFFFDx\uFFFD"},
      {"\xE2\x82x", "\uFFFDx"},
      {"\xC0\xAF", "\uFFFD\uFFFD"},                      // Overlong.
      {"\xED\xA0\x80", "\uFFFD\uFFFD\uFFFD"},            // A surrogate.
      {"\xF4\x90\x80\x80", "\uFFFD\uFFFD\uFFFD\uFFFD"},  // Past U+10FFFF.
      {"\xF0\x9F\xA6\xF0\x9F\xA6\x99\xF0\x9F", "\uFFFD🦙\uFFFD"},
  };
  for (const auto& [bytes, expected] : cases) {
    for (size_t cut = 0; cut <= bytes.size(); ++cut) {
      Utf8Stream stream;
      std::string text = stream.push(bytes.substr(0, cut));
      text += stream.push(bytes.substr(cut));
      EXPECT_EQ(text + stream.finish(), expected) << cut;
    }
  }
}

}  // namespace
}  // namespace nybble::text
