#include "formats/safetensors.h"

#include "base/elements.h"
#include "formats/samples.h"

namespace nybble::test {
namespace {

using testing::ElementsAre;

std::string sample() {
  return safetensors_file(R"({"__metadata__":{"format":"pt"},"a":{"dtype":"BF16","shape":[1,2],"data_offsets":[8,12]},)"
                          R"("empty":{"dtype":"F32","shape":[0,3],"data_offsets":[8,8]},)"
                          R"("scalar":{"dtype":"I64","shape":[],"data_offsets":[0,8]}}  )",
                          bytes_of<int64_t>({-7}) + bytes_of<uint16_t>({0x3F80, 0xC000}));
}

TEST(Safetensors, MapsTensorsByName) {
  const Blob file = blob(sample());
  const TensorsByName tensors = read_safetensors(file);
  EXPECT_EQ(tensors.size(), 3);
  EXPECT_EQ(tensors.at("a").data(), file.bytes.last(4).data());
  EXPECT_THAT(to_vector<float>(tensors.at("a")), ElementsAre(1, -2));
  EXPECT_THAT(tensors.at("empty").shape(), ElementsAre(0, 3));
  EXPECT_THAT(to_vector<int64_t>(tensors.at("scalar")), ElementsAre(-7));
}

TEST(Safetensors, RefusesInconsistentFiles) {
  const auto with_entry = [](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return safetensors_file(
        R"({"w":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}", "12345678");
  };
  const struct {
    std::string file;
    const char* cause;
  } cases[] = {
      {with_entry("F8_E4M3", "[8]", "[0,8]"), "tensor 'w': the element type F8_E4M3"},
      {with_entry("F32", "[1]", "[0,8]"), "takes 4 bytes"},
      {with_entry("F32", "[1]", "[4,8]"), "does not start where"},
      {with_entry("F32", "[1]", "[0,4]"), "4 bytes follow"},
      {with_entry("F32", "[2]", "[8,0]"), "'w.data_offsets'"},
      {with_entry("F32", "[-2]", "[0,8]"), "negative"},
      {with_entry("F32", "[35184372088832]", "[0,8]"), "too small"},
      {bytes_of<uint64_t>({uint64_t{1} << 45}) + "{}", "too small"},
      {"<!doctype html><title>Sign in</title>", "HTML"},
  };
  for (const auto& c : cases) {
    EXPECT_THAT([&] { read_safetensors(blob(c.file, "m.safetensors")); }, fails_with("m.safetensors: ", c.cause));
  }
}

TEST(Safetensors, RefusesCutsAndSurvivesDamage) {
  expect_every_cut_refused(sample(), [](const Blob& file) { read_safetensors(file); });
  expect_damage_survived(sample(), [](const Blob& file) { read_safetensors(file); });
}

TEST(Checkpoint, JoinsShards) {
  std::map<std::string, std::string> files = {{kShardIndexFile, R"({"weight_map": {"a": "one", "b": "two"}})"},
                                              {"one", safetensors_file("a", 1)},
                                              {"two", safetensors_file("b", 2)}};
  const auto read = [&] { return read_checkpoint(opener(files)); };
  EXPECT_THAT(to_vector<float>(read().at("a")), ElementsAre(1));
  EXPECT_THAT(to_vector<float>(read().at("b")), ElementsAre(2));

  files["two"] = safetensors_file("c", 2);
  EXPECT_THAT(read, fails_with(kShardIndexFile, "'b' in two"));
  files.erase("two");
  EXPECT_THAT(read, fails_with("'two' is missing"));
  files[kShardIndexFile] = R"({"weight_map": {"a": "../one"}})";
  EXPECT_THAT(read, fails_with("inside the model's folder"));
  files.clear();
  EXPECT_THAT(read, fails_with("model.safetensors is missing"));
}

TEST(Checkpoint, ReadsARealFolder) {
  SKIP_WITHOUT_TEST_DATA();
  const TensorsByName tensors = read_checkpoint(folder_opener(data_folder() / "models/stories260K"));
  EXPECT_EQ(tensors.size(), 47);
  EXPECT_THAT(tensors.at("model.embed_tokens.weight").shape(), ElementsAre(512, 64));
}

}  // namespace
}  // namespace nybble::test
