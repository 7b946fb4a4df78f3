#include "formats/gguf.h"

#include "base/elements.h"
#include "formats/gguf_names.h"
#include "formats/model_source.h"
#include "formats/samples.h"
#include "hub/model_name.h"

namespace nybble::test {
namespace {

using testing::ElementsAre;

enum GgufTag : uint32_t { kU8 = 0, kI16 = 3, kU32 = 4, kF32 = 6, kBool = 7, kText = 8, kList = 9, kU64 = 10 };
enum GgufType : uint32_t { kTypeF32 = 0, kTypeQ4 = 2, kTypeQ8K = 15, kTypeBf16 = 30 };

std::string u32(uint32_t value) { return bytes_of<uint32_t>({value}); }
std::string u64(uint64_t value) { return bytes_of<uint64_t>({value}); }
std::string counted(const std::string& text) { return u64(text.size()) + text; }

std::string gguf_key(const std::string& key, uint32_t tag, const std::string& value) {
  return counted(key) + u32(tag) + value;
}

// Sizes come fastest first.
std::string gguf_record(const std::string& name, const Shape& sizes, uint32_t type, uint64_t offset = 0) {
  return counted(name) + u32(sizes.size()) + bytes_of(sizes) + u32(type) + u64(offset);
}

std::string padded_to_32(std::string bytes) { return bytes.append(-bytes.size() % 32, '\0'); }

std::string gguf_file(const std::vector<std::string>& keys, const std::vector<std::string>& records = {},
                      const std::string& data = "", uint32_t version = 3) {
  std::string header = "GGUF" + u32(version) + u64(records.size()) + u64(keys.size());
  for (const std::string& key : keys) header += key;
  for (const std::string& record : records) header += record;
  return padded_to_32(header) + data;
}

std::string gguf_sample(uint32_t version = 3) {
  return gguf_file(
      {gguf_key("name", kText, counted("é")), gguf_key("small", kU8, "\xC8"), gguf_key("flag", kBool, "\1"),
       gguf_key("large", kU64, u64(uint64_t{1} << 40)), gguf_key("half", kF32, bytes_of<float>({0.5f})),
       gguf_key("nested", kList, u32(kList) + u64(1) + u32(kU8) + u64(2) + "ab"),
       gguf_key("numbers", kList, u32(kI16) + u64(2) + bytes_of<int16_t>({-3, 7})),
       gguf_key("words", kList, u32(kText) + u64(2) + counted("") + counted("two"))},
      {gguf_record("floats", {2, 1}, kTypeBf16, 64), gguf_record("blocks", {32, 2}, kTypeQ4)},
      padded_to_32(std::string(36, 'q')) + bytes_of<uint16_t>({0x3F80, 0xC000}), version);
}

// Holds one tensor, whose value is `index`.
std::string gguf_part(uint32_t index, uint32_t count, const std::string& tensor, uint32_t tensors = 2) {
  return gguf_file({gguf_key("split.no", kU32, u32(index)), gguf_key("split.count", kU32, u32(count)),
                    gguf_key("split.tensors.count", kU32, u32(tensors))},
                   {gguf_record(tensor, {1}, kTypeF32)}, bytes_of<float>({static_cast<float>(index)}));
}

TEST(Gguf, ReadsMetadataOfEveryKind) {
  for (const uint32_t version : {2, 3}) {
    const Gguf gguf = Gguf::parse(blob(gguf_sample(version)));
    EXPECT_EQ(gguf.get<std::string>("name"), "é");
    EXPECT_EQ(gguf.get<int64_t>("small"), 200);
    EXPECT_EQ(gguf.get<double>("small"), 200);
    EXPECT_EQ(gguf.get<int64_t>("large"), int64_t{1} << 40);
    EXPECT_EQ(gguf.get<double>("half"), 0.5);
    EXPECT_TRUE(gguf.get<bool>("flag"));
    EXPECT_THAT(gguf.get<std::vector<int64_t>>("numbers"), ElementsAre(-3, 7));
    EXPECT_THAT(gguf.get<std::vector<std::string_view>>("words"), ElementsAre("", "two"));
    EXPECT_EQ(gguf.get_or<int64_t>("absent", 5), 5);
  }
}

TEST(Gguf, NamesAKeyThatIsAbsentOrOfAnotherType) {
  const Gguf gguf = Gguf::parse(blob(gguf_sample(), "m.gguf"));
  EXPECT_THAT([&] { gguf.get<int64_t>("absent"); }, fails_with("m.gguf: ", "'absent' is missing"));
  for (const char* key : {"name", "half", "numbers", "nested"})
    EXPECT_THAT([&] { gguf.get<int64_t>(key); }, fails_with("m.gguf: ", key, "wrong type"));
  for (const char* key : {"small", "words", "nested"})
    EXPECT_THAT([&] { gguf.get<std::vector<double>>(key); }, fails_with("m.gguf: ", key, "wrong type"));
  EXPECT_THAT([&] { gguf.get<std::string>("small"); }, fails_with("wrong type, uint8"));
}

TEST(Gguf, MapsTensorsWithTheirSlowestAxisFirst) {
  const Blob file = blob(gguf_sample());
  const Gguf gguf = Gguf::parse(file);
  const GgufTensor& floats = gguf.tensors().at("floats");
  EXPECT_THAT(floats.shape, ElementsAre(1, 2));
  EXPECT_EQ(floats.data.value().data(), file.bytes.last(4).data());
  EXPECT_THAT(to_vector<float>(floats.data.value()), ElementsAre(1, -2));
  const GgufTensor& blocks = gguf.tensors().at("blocks");
  EXPECT_THAT(blocks.shape, ElementsAre(2, 32));
  EXPECT_EQ(blocks.blocks, find_block_type("Q4_0"));
  EXPECT_EQ(blocks.data.value().byte_size(), 36);
}

TEST(Gguf, KeepsTheNamesOfTypesThatItCannotRead) {
  const Gguf gguf = Gguf::parse(
      blob(gguf_file({}, {gguf_record("a", {256}, kTypeQ8K), gguf_record("b", {1}, 999, 96)}, std::string(128, 'x'))));
  EXPECT_EQ(gguf.tensors().at("a").type_name, "Q8_K");
  EXPECT_EQ(gguf.tensors().at("b").type_name, "number 999");
  EXPECT_FALSE(gguf.tensors().at("a").data);
}

TEST(Gguf, RefusesInconsistentFiles) {
  constexpr int64_t kHuge = int64_t{1} << 45;
  const auto with_tensors = [](const std::vector<std::string>& records) {
    return gguf_file({}, records, std::string(64, '\0'));
  };
  std::string deep = u32(kU8) + u64(0);
  for (int depth = 0; depth < 100; ++depth) deep.insert(0, u32(kList) + u64(1));
  const std::string flag = gguf_key("k", kBool, "\1");
  const struct {
    std::string file;
    const char* cause;
  } cases[] = {
      {gguf_sample(1), "version 1"},
      {gguf_sample(4), "version 4"},
      {gguf_sample(3 << 24), "big-endian"},
      {"GGUF" + u32(3) + u64(kHuge) + u64(0), "too small"},
      {"GGUF" + u32(3) + u64(0) + u64(kHuge), "too small"},
      {gguf_file({gguf_key("k", kText, u64(kHuge))}), "too small"},
      {gguf_file({gguf_key("k", kList, u32(kU64) + u64(uint64_t{1} << 61))}), "too small"},
      {gguf_file({gguf_key("k", 13, "")}), "unknown type 13"},
      {gguf_file({gguf_key("k", kList, deep)}), "nested too deeply"},
      {gguf_file({flag, flag}), "'k' twice"},
      {gguf_file({gguf_key("general.alignment", kU32, u32(0))}), "power of two"},
      {gguf_file({gguf_key("general.alignment", kU32, u32(48))}), "power of two"},
      {with_tensors({gguf_record("w", {1}, kTypeF32), gguf_record("w", {1}, kTypeF32, 32)}), "'w' twice"},
      {with_tensors({gguf_record("w", {1, 1, 1, 1, 1}, kTypeF32)}), "5 axes"},
      {with_tensors({gguf_record("w", {-1}, kTypeF32)}), "tensor 'w'"},
      {with_tensors({gguf_record("w", {kHuge}, kTypeF32)}), "tensor 'w'"},
      {with_tensors({gguf_record("w", {kHuge, kHuge}, kTypeQ4)}), "tensor 'w'"},
      {with_tensors({gguf_record("w", {16, 2}, kTypeQ4)}), "not whole Q4_0 blocks"},
      {with_tensors({gguf_record("w", {1}, kTypeF32, 4)}), "misaligned"},
      {with_tensors({gguf_record("w", {1}, kTypeF32, -uint64_t{32})}), "truncated"},
      {with_tensors({gguf_record("a", {9}, kTypeF32), gguf_record("b", {1}, kTypeF32, 32)}), "overlaps"},
      {"<!doctype html><title>Sign in</title>", "HTML"},
      {safetensors_file("w", 1), "safetensors"},
  };
  for (const auto& c : cases) {
    EXPECT_THAT([&] { Gguf::parse(blob(c.file, "m.gguf")); }, fails_with("m.gguf: ", c.cause));
  }
}

TEST(Gguf, RefusesCutsAndSurvivesDamage) {
  expect_every_cut_refused(gguf_sample(), Gguf::parse);
  expect_damage_survived(gguf_sample(), [](const Blob& file) {
    const Gguf gguf = Gguf::parse(file);
    gguf.get<std::vector<std::string_view>>("words");
    gguf.get<std::vector<int64_t>>("numbers");
    gguf.get<std::string>("name");
    for (const auto& [name, tensor] : gguf.tensors()) {
      if (tensor.data) to_vector<float>(*tensor.data);
    }
  });
}

TEST(Gguf, JoinsParts) {
  const std::string first = "m-00001-of-00002.gguf";
  const std::string second = "m-00002-of-00002.gguf";
  std::map<std::string, std::string> files = {{first, gguf_part(0, 2, "a")}, {second, gguf_part(1, 2, "b")}};
  const auto opening = [&](const std::string& name) {
    return [&files, name] { return Gguf::open(blob(files.at(name), name), opener(files)); };
  };
  for (const std::string& name : {first, second}) {
    const Gguf gguf = opening(name)();
    EXPECT_EQ(gguf.name(), first);
    EXPECT_THAT(to_vector<float>(gguf.tensors().at("a").data.value()), ElementsAre(0));
    EXPECT_THAT(to_vector<float>(gguf.tensors().at("b").data.value()), ElementsAre(1));
  }

  for (const std::string& stranger : {gguf_part(0, 2, "b"), gguf_part(1, 3, "b"), gguf_part(1, 2, "a")}) {
    files[second] = stranger;
    EXPECT_THAT(opening(first), fails_with(second, "not part 2 of 2"));
  }
  files = {{first, gguf_part(0, 2, "a", 3)}, {second, gguf_part(1, 2, "b")}, {"renamed.gguf", gguf_part(0, 2, "a")}};
  EXPECT_THAT(opening(first), fails_with("2 tensors in place of 3"));
  EXPECT_THAT(opening("renamed.gguf"), fails_with("renamed.gguf: ", "NAME-00001-of-00002.gguf"));
  files.erase(second);
  EXPECT_THAT(opening(first), fails_with(second, "missing"));
}

TEST(GgufNames, ATagIsAWholeWord) {
  for (const char* path : {"m-Q4_K.gguf", "m.q4_k.gguf", "Q4_K/m-00001-of-00002.gguf", "m_Q4_K-imatrix.gguf"})
    EXPECT_TRUE(has_gguf_tag(path, "Q4_K")) << path;
  for (const char* path : {"m-Q4_K_M.gguf", "m-IQ4_K.gguf", "m.gguf", ""})
    EXPECT_FALSE(has_gguf_tag(path, "Q4_K")) << path;
}

TEST(GgufNames, AFolderOffersNeitherProjectorsNorLaterParts) {
  const TemporaryFolder folder;
  folder.write("mmproj-f16.gguf", gguf_sample());
  folder.write("m-00001-of-00002.gguf", gguf_part(0, 2, "a"));
  folder.write("m-00002-of-00002.gguf", gguf_part(1, 2, "b"));
  const ModelSource source = open_model_source(folder.path());
  EXPECT_EQ(source.kind, ModelSource::Kind::gguf);
  EXPECT_EQ(Gguf::open(source.file, source.open_beside).tensors().size(), 2);
  folder.write("other.gguf", gguf_sample());
  EXPECT_THAT([&] { open_model_source(folder.path()); },
              fails_with("several models: m-00001-of-00002.gguf, other.gguf."));
}

}  // namespace
}  // namespace nybble::test
