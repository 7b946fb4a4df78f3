// tests/python/test_structured_answers.py checks generated texts against other validators. This checks the other way
// too: that what is valid is let through.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>
#include <regex>

#include "grammar/numbers.h"
#include "grammar/regex.h"
#include "grammar/schema_writer.h"
#include "grammar/token_index.h"

namespace nybble::grammar {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::shared_ptr<const Grammar> schema_grammar(std::string_view text, const SchemaStyle& style = {}) {
  const JsonTree schema = read_json_tree(text, "the schema");
  auto grammar = std::make_shared<Grammar>();
  CharacterWriter characters(*grammar);
  grammar->link(SchemaWriter(*grammar, characters, schema, style).add_value(Grammar::kRoot), Grammar::kEnd);
  grammar->finish();
  return grammar;
}

std::shared_ptr<const Grammar> regex_grammar(std::string_view pattern, RegexScope scope = RegexScope::whole_text) {
  auto grammar = std::make_shared<Grammar>();
  const CharAutomaton texts = regex_automaton(pattern, scope, grammar->budget());
  grammar->link(CharacterWriter(*grammar).add(Grammar::kRoot, texts), Grammar::kEnd);
  grammar->finish();
  return grammar;
}

std::vector<std::string> all_texts(std::string_view alphabet, size_t longest) {
  std::vector<std::string> texts = {""};
  for (size_t index = 0; texts[index].size() < longest; ++index) {
    for (const char letter : alphabet) texts.push_back(texts[index] + letter);
  }
  return texts;
}

TEST(Regex, AgreesWithTheStandardLibraryOnEveryShortText) {
  for (const char* pattern : {"",
                              "a",
                              "a|b|",
                              "(a|b)*1",
                              "a+?b{2}",
                              "(ab){1,2}|1{2,}",
                              "(a*)*b",
                              "(a?){3}",
                              "[^a]\\d?",
                              "^a",
                              "b$",
                              "^a|1$",
                              "a^b",
                              "(^a|b)+",
                              "(a$|b)1?",
                              "[a-b-]+",
                              "\\w\\W",
                              ".{0}a",
                              "(?:a|ab)(1|b1)",
                              "(a+|b+)*-"}) {
    const std::regex oracle(pattern);
    Matcher whole(regex_grammar(pattern));
    Matcher part(regex_grammar(pattern, RegexScope::anywhere));
    for (const std::string& text : all_texts("ab1-", 5)) {
      ASSERT_EQ(whole.accepts(whole.next(whole.start(), text)), std::regex_match(text, oracle))
          << pattern << " " << text;
      ASSERT_EQ(part.accepts(part.next(part.start(), text)), std::regex_search(text, oracle)) << pattern << " " << text;
    }
  }
}

TEST(Regex, RangesHoldExactlyTheirCharactersInUtf8) {
  const auto grammar = regex_grammar(R"([\u00e9-\u0801\ud7ff-\ue000\u{1F600}-\u{40001}])");
  for (const char* inside : {"é", "\u07FF", "\u0800", "\u0801", "\uD7FF", "\uE000", "😀", "\U0003FFFF", "\U00040001"})
    EXPECT_TRUE(matches(grammar, inside)) << inside;
  for (const char* outside :
       {"è", "\u0802", "\uE001", "\U0001F5FF", "\U00040002", "\xED\xA0\x80", "\xE0\x83\xA9", "\xC3"})
    EXPECT_FALSE(matches(grammar, outside)) << outside;
}

TEST(Regex, RefusesByName) {
  const std::pair<const char*, const char*> cases[] = {{"(?=a)", "lookaround"},
                                                       {"(a)\\1", "back-references"},
                                                       {"\\bword", "word boundaries"},
                                                       {"\\p{L}", "Unicode properties"},
                                                       {"(?i)a", "flags"},
                                                       {"(a", "not closed"},
                                                       {"a)", "closes no group"},
                                                       {"*a", "nothing to repeat"},
                                                       {"a++", "nothing to repeat"},
                                                       {"[b-a]", "backwards"},
                                                       {"[a", "ends too soon"},
                                                       {"((a{999}){999}){999}", "too complex"}};
  for (const auto& [pattern, cause] : cases)
    EXPECT_THAT([given = pattern] { regex_grammar(given); }, ThrowsMessage<Error>(HasSubstr(cause))) << pattern;
}

TEST(Numbers, LieWithinTheirBoundsAndDivideEvenly) {
  const std::vector<int> hundredths = {-1200, -1005, -100, -5, 0, 7, 50, 100, 999, 1000};
  for (const int least : hundredths) {
    for (const int most : hundredths) {
      for (const auto& [is_exclusive, step] :
           {std::pair(false, 1), std::pair(true, 1), std::pair(false, 25), std::pair(true, 300)}) {
        Budget budget;
        NumberRules rules = {.bounds = {{decimal_text(least / 100.0), true, is_exclusive},
                                        {decimal_text(most / 100.0), false, is_exclusive}}};
        if (step > 1) rules.divisors = {decimal_text(step / 100.0)};
        const CharAutomaton numbers = number_automaton(rules, budget);
        for (const int near : hundredths) {
          for (const int value : {near - 1, near, near + 1, near * 3, near * 10}) {
            const bool is_within = is_exclusive ? least < value && value < most : least <= value && value <= most;
            const std::string text = fmt::format("{}", value / 100.0);
            ASSERT_EQ(numbers.accepts(characters_of(text), budget), is_within && value % step == 0)
                << least << " " << text << " " << most;
          }
        }
      }
    }
  }
  EXPECT_EQ(decimal_text(-1.5e-7), "-0.00000015");
  EXPECT_EQ(decimal_text(1.25e21), "1250000000000000000000.");
}

TEST(Schema, TakesValidTextsAndNoOthers) {
  const struct {
    const char* schema;
    std::vector<const char*> valid, invalid;
  } cases[] = {
      {"{}",
       {"null", "-1.5e3", R"("\u00e9\ud83d\ude00\/")", R"([[], {"a": [true]}])"},
       {"01", R"("\ud83d")", "\"\n\"", "[1,]", ""}},
      {R"({"type": "string", "minLength": 2, "maxLength": 3})", {R"("é😀")", R"("\n\"a")"}, {R"("😀")", R"("abcd")"}},
      {R"({"type": "string", "maxLength": 2147483647000})", {R"("abc")"}, {"1"}},
      {R"({"type": "string", "pattern": "^a\"|b$", "maxLength": 3})",
       {R"("a\"x")", R"("xxb")"},
       {R"("a\"xx")", R"("bx")"}},
      {R"({"type": "string", "format": "date"})",
       {R"("2024-02-29")", R"("2000-02-29")"},
       {R"("2023-02-29")", R"("1900-02-29")", R"("2024-04-31")"}},
      {R"({"type": "integer", "minimum": -3, "exclusiveMaximum": 12})", {"-3", "0", "11"}, {"-4", "12", "1.5", "011"}},
      {R"({"type": "integer", "minimum": 1e20})", {"100000000000000000000"}, {"99999999999999999999"}},
      {R"({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1})",
       {"0.001", "0.999"},
       {"0.0", "0.99999999999999999999"}},
      {R"({"type": ["string", "null"], "enum": ["a", "bb", 1, null], "minLength": 2})",
       {R"("bb")", "null"},
       {R"("a")", "1"}},
      {R"({"const": {"a": [1, "x"]}})", {R"({"a": [1, "x"]})"}, {"{}"}},
      {R"({"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 3})",
       {"[true, false]", "[true, true, true]"},
       {"[]", "[true]", "[true, true, true, true]"}},
      {R"({"type": "array", "prefixItems": [{"const": 1}, {"const": 2}], "items": false})",
       {"[]", "[1]", "[1, 2]"},
       {"[2]", "[1, 2, 3]"}},
      {R"({"type": "array", "maxItems": 0})", {"[]"}, {"[1]"}},
      {R"({"type": "object", "properties": {"a": {}, "b": {}, "c": {}}, "required": ["b"]})",
       {R"({"b": 1})", R"({"a": 1, "b": 1, "c": 1})"},
       {"{}", R"({"a": 1, "c": 1})", R"({"b": 1, "b": 1})"}},
      {R"({"type": "object", "properties": {"a": {"type": "null"}}, "additionalProperties": {"type": "integer"}})",
       {"{}", R"({"a": null, "ab": 1, "": 2})"},
       {R"({"a": 1})", R"({"b": null})"}},
      {R"({"type": "object", "propertyNames": {"enum": ["x", "y"]}, "minProperties": 1, "maxProperties": 1})",
       {R"({"y": 1})"},
       {"{}", R"({"z": 1})", R"({"x": 1, "y": 1})"}},
      {R"({"allOf": [{"$ref": "#/$defs/a~1b"}, {"maximum": 5}], "$defs": {"a/b": {"type": "integer", "minimum": 4}}})",
       {"4", "5"},
       {"3", "6"}},
      {R"({"type": "object", "properties": {"a": {"const": 1}, "b": {"const": 2}}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]})",
       {R"({"a": 1})", R"({"b": 2})"},
       {"{}", R"({"a": 2})"}},
      {R"({"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#"}}]})",
       {"[[[null], []], null]"},
       {"[[1]]", "[["}},
      {R"({"oneOf": [{"type": "null"}, {"type": "integer"}]})", {"null", "1"}, {"true"}},
  };
  for (const auto& [schema, valid, invalid] : cases) {
    const auto grammar = schema_grammar(schema);
    for (const char* text : valid) EXPECT_TRUE(matches(grammar, text)) << schema << " " << text;
    for (const char* text : invalid) EXPECT_FALSE(matches(grammar, text)) << schema << " " << text;
  }
}

TEST(Schema, LeadsIntoNoDeadEnd) {
  Matcher matcher(
      schema_grammar(R"({"type": "object", "properties": {"never": {"type": "integer", "minimum": 2, "maximum": 1},
      "endless": {"$ref": "#/$defs/loop"}, "ok": {"type": "string", "pattern": "^(aaa|b)$", "maxLength": 2}}, "required": ["ok"],
      "$defs": {"loop": {"type": "array", "items": {"$ref": "#/$defs/loop"}, "minItems": 1}}})"));
  EXPECT_EQ(matcher.fixed_bytes(matcher.start(), 100), R"({"ok": "b"})");
}

TEST(Schema, NestedAlternativesDoNotMultiply) {
  const auto grammar = schema_grammar(R"({"anyOf": [{"type": "array", "items": {"$ref": "#"}, "maxItems": 2},
      {"type": "array", "prefixItems": [{"$ref": "#"}]}, {"type": "array", "items": {"$ref": "#"}}]})");
  EXPECT_TRUE(matches(grammar, std::string(300, '[') + std::string(300, ']')));
}

TEST(TokenIndex, AllowsExactlyTheTokensThatTheMatcherReads) {
  std::mt19937 random(1);
  const std::vector<std::string> parts = {"a",  "b",  "1", " ", "\"", "\\", "é", "\xC3", "\xA9",
                                          "😀", "\n", "{", "}", ":",  ",",  "[", "]",    "n"};
  std::vector<std::string> spellings = parts;
  spellings.insert(spellings.end(), {"", "ab", "ab", std::string(40, 'a')});
  while (spellings.size() < 1500) {
    std::string& token = spellings.emplace_back();
    const size_t kinds = random() % 2 == 0 ? 4 : parts.size();
    for (size_t count = 1 + random() % (kinds == 4 ? 16 : 4); count > 0; --count) token += parts[random() % kinds];
  }
  const TokenIndex index(spellings);
  for (const auto& grammar :
       {schema_grammar(
            R"({"type": "object", "additionalProperties": {"type": "string", "maxLength": 12}, "minProperties": 1})"),
        regex_grammar("[^\"]{3,20}\"[ab ]+")}) {
    Matcher matcher(grammar);
    Matcher::State state = matcher.start();
    for (int step = 0; step < 150; ++step) {
      const bool drops_space = step % 7 == 0;
      const TokenMask mask = index.allowed(matcher, state, drops_space);
      std::vector<Matcher::State> choices;
      for (text::TokenId token = 0; token < std::ssize(spellings); ++token) {
        const std::string_view bytes = spellings[token];
        const Matcher::State next = matcher.next(state, bytes.substr(drops_space && bytes.starts_with(' ') ? 1 : 0));
        ASSERT_EQ(mask.allows(token), !bytes.empty() && next != Matcher::kDead) << step << " " << bytes;
        if (mask.allows(token)) choices.push_back(next);
      }
      state = choices.empty() ? matcher.start() : choices[random() % choices.size()];
      if (step % 50 == 49) state = matcher.keep_only(state);
    }
  }
}

}  // namespace
}  // namespace nybble::grammar
