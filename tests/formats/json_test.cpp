#include "formats/json.h"

#include <cmath>

#include "formats/samples.h"

namespace nybble::test {
namespace {

using testing::ElementsAre;

Json parse(std::string_view text) { return Json::parse(blob(text, "config.json")); }

std::string utf16(std::u16string_view text, bool big_endian) {
  std::vector<uint16_t> units(text.begin(), text.end());
  for (uint16_t& unit : units) unit = big_endian ? __builtin_bswap16(unit) : unit;
  return bytes_of(units);
}

TEST(Json, ReadsTypedValuesThatOutliveTheirRoot) {
  const Json inner = parse(R"({"a": {"n": 3, "whole": 4.0, "on": true, "list": [1, 2.5], "none": null}})").at("a");
  EXPECT_EQ(inner.get<int64_t>("n"), 3);
  EXPECT_EQ(inner.get<int64_t>("whole"), 4);
  EXPECT_TRUE(inner.get<bool>("on"));
  EXPECT_THAT(inner.get<std::vector<double>>("list"), ElementsAre(1, 2.5));
  EXPECT_EQ(inner.get_or<int64_t>("none", 7), 7);
  EXPECT_EQ(inner.get_or<std::string>("absent", "x"), "x");
  ASSERT_EQ(inner.members().size(), 5);
  EXPECT_TRUE(inner.members()[2].second.is_null());
}

TEST(Json, EveryEncodingReadsAlike) {
  const std::u16string plain = u"{\r\n\"name\": \"é模🌍\"\r\n}\r\n";
  const std::u16string marked = u"\uFEFF" + plain;
  for (const std::string& text :
       {std::string("\xEF\xBB\xBF{\r\n\"name\": \"é模🌍\"\r\n}\r\n"), utf16(marked, false), utf16(marked, true)}) {
    EXPECT_EQ(parse(text).get<std::string>("name"), "é模🌍");
  }
  for (const bool big_endian : {false, true})
    EXPECT_THAT([&] { parse(utf16(plain, big_endian)); }, fails_with("zero byte", "UTF-8"));
  EXPECT_THAT([&] { parse(utf16(std::u16string{0xFEFF, '"', 0xD800, '"'}, false)); },
              fails_with("half of a character"));
}

TEST(Json, ReadsPythonsNonFiniteNumbers) {
  const Json json = parse(R"({"text": "NaN \" Infinity\\", "": "", "limits": [-Infinity, 1, Infinity], "x": NaN})");
  EXPECT_EQ(json.get<std::string>("text"), "NaN \" Infinity\\");
  EXPECT_EQ(json.get<std::string>(""), "");
  EXPECT_THAT(json.get<std::vector<double>>("limits"), ElementsAre(-INFINITY, 1, INFINITY));
  EXPECT_TRUE(std::isnan(json.get<double>("x")));
  EXPECT_THAT([] { parse("{NaN: 1}"); }, fails_with("not valid JSON"));
}

TEST(Json, WrongValuesNameTheFileAndKey) {
  const Json json = parse(R"({"size": {"edges": [1, 2.5]}, "huge": 18446744073709551615, "text": "7"})");
  EXPECT_THAT([&] { json.at("size").get<std::vector<int64_t>>("edges"); },
              fails_with("config.json", "'size.edges[1]' is 2.5", "an integer"));
  EXPECT_THAT([&] { json.at("size").at("height"); }, fails_with("config.json", "'size.height' is missing"));
  EXPECT_THAT([&] { json.get<int64_t>("huge"); }, fails_with("'huge'", "an integer"));
  EXPECT_THAT([&] { json.get_or("text", 1.0); }, fails_with("'text' is \"7\"", "a number"));
  EXPECT_THAT([&] { json.at("text").find("x"); }, fails_with("'text'", "an object"));
  EXPECT_THAT([&] { json.items(); }, fails_with("its content", "a list"));
}

TEST(Json, BadTextIsRefusedWithItsPlace) {
  EXPECT_THAT([] { parse("{\n  \"a\": 1,\n  }"); }, fails_with("config.json", "line 3, column 3"));
  EXPECT_THAT([] { parse("[1e999]"); }, fails_with("config.json", "overflow"));
  EXPECT_THAT([] { parse("[\"\xE9t\"]"); }, fails_with("config.json", "UTF-8"));
  EXPECT_THAT([] { parse(std::string_view("{}\0{}", 5)); }, fails_with("config.json", "zero byte"));
  EXPECT_THAT([] { parse(std::string(100'000, '[')); }, fails_with("config.json", "nested"));
  EXPECT_THAT([] { parse("<html><body>404"); }, fails_with("config.json", "HTML"));
}

TEST(Json, RefusesCutsAndSurvivesDamage) {
  const std::string text = R"({"name": "a\"b", "list": [1.5, true, null]})";
  expect_every_cut_refused(text, Json::parse);
  expect_damage_survived(text, Json::parse);
  expect_damage_survived(utf16(u"\uFEFF[NaN, \"🌍\"]", false), Json::parse);
}

}  // namespace
}  // namespace nybble::test
