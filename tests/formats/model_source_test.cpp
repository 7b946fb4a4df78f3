#include "formats/model_source.h"

#include "formats/safetensors.h"
#include "formats/samples.h"
#include "formats/variable.h"
#include "hub/model_name.h"

namespace nybble::test {
namespace {

namespace fs = std::filesystem;
using SourceKind = ModelSource::Kind;

class LocalSource : public testing::Test {
 protected:
  ModelSource open(const std::string& path = "") const { return open_model_source(folder.path() / path); }
  std::string chosen_file() const { return fs::path(open().file.name).lexically_relative(folder.path()); }

  TemporaryFolder folder;
  const std::string model = onnx_file("");
  Variable offline{"HF_HUB_OFFLINE", "1"};
  Variable cache{"HF_HUB_CACHE", folder.path() / ".cache"};
};

TEST_F(LocalSource, ContentDecidesWhateverTheName) {
  for (const char* name : {"模型 é/my net.ONNX", "net.gguf", "a@b:c"}) {
    folder.write(name, model);
    EXPECT_EQ(open(name).kind, SourceKind::onnx);
    EXPECT_EQ(open(name).file.text(), model);
  }
}

TEST_F(LocalSource, CompanionsAreBesideTheLink) {
  folder.write("blobs/1", model);
  folder.write("blobs/2", "weights");
  folder.write("blobs/net.onnx_data", "wrong");
  fs::create_directory(folder.path() / "snapshot");
  fs::create_symlink("../blobs/1", folder.path() / "snapshot/net.onnx");
  fs::create_symlink("../blobs/2", folder.path() / "snapshot/net.onnx_data");
  const ModelSource source = open("snapshot/net.onnx");
  EXPECT_EQ(source.open_beside("net.onnx_data").value().text(), "weights");
  EXPECT_FALSE(source.open_beside("absent"));
}

TEST_F(LocalSource, FolderPrefersSafetensorsThenModelOnnx) {
  EXPECT_THAT([&] { open(); }, fails_with("holds no model"));
  folder.write("pytorch_model.bin", "x");
  EXPECT_THAT([&] { open(); }, fails_with("pytorch_model.bin", "PyTorch", "ONNX or safetensors"));
  folder.write("a.onnx", model);
  EXPECT_EQ(chosen_file(), "a.onnx");
  folder.write("small/b.onnx", model);
  EXPECT_THAT([&] { open(); }, fails_with("several models: a.onnx, small/b.onnx"));
  folder.write("onnx/model.onnx", model);
  EXPECT_EQ(chosen_file(), "onnx/model.onnx");
  folder.write("model.onnx", model);
  folder.write("model.safetensors", safetensors_file("w", 1));
  EXPECT_EQ(chosen_file(), "model.onnx") << "weights without a config are no model";
  folder.write("config.json", "{}");
  EXPECT_EQ(open().kind, SourceKind::hugging_face);
}

TEST_F(LocalSource, ConfigIsBesideTheModelOrAtTheRoot) {
  folder.write("onnx/model.onnx", model);
  folder.write("onnx/config.json", "inner");
  folder.write("config.json", "outer");
  folder.write("preprocessor_config.json", "outer");
  for (const ModelSource& source : {open(), open("onnx/model.onnx")}) {
    EXPECT_EQ(source.open_config("config.json").value().text(), "inner");
    EXPECT_EQ(source.open_config("preprocessor_config.json").value().text(), "outer");
    EXPECT_FALSE(source.open_beside("preprocessor_config.json"));
  }
}

TEST_F(LocalSource, NamingWeightsOrConfigOpensTheFolder) {
  folder.write("model.safetensors", safetensors_file("standard", 1));
  folder.write("tuned.safetensors", safetensors_file("tuned", 1));
  EXPECT_THAT([&] { open("tuned.safetensors"); }, fails_with("tuned.safetensors", "config.json", "missing"));
  folder.write("config.json", "{}");
  EXPECT_TRUE(read_checkpoint(open("config.json").open_beside).contains("standard"));
  EXPECT_TRUE(read_checkpoint(open("tuned.safetensors").open_beside).contains("tuned"));
}

TEST_F(LocalSource, NamingAShardOpensThemAll) {
  folder.write("config.json", "{}");
  folder.write(kShardIndexFile, R"({"weight_map": {"a": "m-1-of-2.safetensors", "b": "m-2-of-2.safetensors"}})");
  folder.write("m-1-of-2.safetensors", safetensors_file("a", 1));
  folder.write("m-2-of-2.safetensors", safetensors_file("b", 2));
  EXPECT_EQ(read_checkpoint(open("m-1-of-2.safetensors").open_beside).size(), 2);
}

TEST_F(LocalSource, SaysWhatAFileIsInstead) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1", "git lfs pull"},
      {"<html>", "HTML"},
      {"\x89PNG", "PNG"},
      {"\x1F\x8B\x08", "Unpack"},
      {"hello", "unknown format"},
  };
  for (const auto& c : cases) {
    folder.write("m.onnx", c.first);
    EXPECT_THAT([&] { open("m.onnx"); }, fails_with("m.onnx: ", c.second));
  }
}

TEST_F(LocalSource, OnlyHubNamesReachTheHub) {
  const auto opening = [](const char* spec, bool bare) {
    return [=] { open_model_source(spec, {.bare_hub_names = bare}); };
  };
  folder.write("here/net", model);
  const fs::path previous = fs::current_path();
  fs::current_path(folder.path());
  for (const char* spec : {"models/net.onnx", "net", "./a/b", "/absent/b", "a/b/c", "here/typo", "a/b.safetensors"}) {
    EXPECT_THAT(opening(spec, true), fails_with(spec, "no such file"));
  }
  EXPECT_THAT(opening("owner/name", false), fails_with("no such file", "hf:owner/name"));
  EXPECT_THAT(opening("owner/name@v1:net.onnx", true), fails_with("HF_HUB_OFFLINE"));
  EXPECT_THAT(opening("hf:owner/name", false), fails_with("HF_HUB_OFFLINE"));
  EXPECT_THAT(opening("hf:owner/name:../x", false), fails_with("not a hub name"));
  const ModelSource local = open_model_source("here/net", {.bare_hub_names = true});
  fs::current_path(previous);
  EXPECT_TRUE(local.open_beside("net")) << "an opener must not depend on the working directory";
}

TEST(MemorySource, TakesOnnxOrSafetensors) {
  const ModelSource onnx = model_source_from_memory(blob(onnx_file(""), ""), nullptr);
  EXPECT_EQ(onnx.kind, SourceKind::onnx);
  EXPECT_EQ(onnx.file.name, "the model in memory");
  EXPECT_FALSE(onnx.open_config("config.json"));

  const ModelSource folder = model_source_from_memory(blob(safetensors_file("w", 1)), opener({{"config.json", "{}"}}));
  EXPECT_EQ(folder.kind, SourceKind::hugging_face);
  EXPECT_TRUE(read_checkpoint(folder.open_beside).contains("w"));
  EXPECT_EQ(folder.open_config("config.json").value().text(), "{}");
}

}  // namespace
}  // namespace nybble::test
