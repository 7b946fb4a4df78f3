#include "formats/sniff.h"

#include "formats/samples.h"

namespace nybble::test {
namespace {

using namespace std::string_literals;

TEST(Sniff, TellsKindsByContent) {
  const std::string zip_header = "PK\x03\x04" + std::string(22, '\0');
  const struct {
    std::string content;
    FileKind kind;
  } cases[] = {
      {onnx_file(""), FileKind::onnx},
      {field(7, "") + field(1, 8), FileKind::onnx},
      {tensor_head("x", 1, {1}) + field(9, "abcd"), FileKind::onnx_tensor},
      {tensor_head("scalar", 7, {}) + field(7, "\x05"), FileKind::onnx_tensor},
      {safetensors_file("w", 1), FileKind::safetensors},
      {"GGUF\x03\0\0\0"s, FileKind::gguf},
      {npy_file(Tensor()), FileKind::npy},
      {zip_header + "\x05\0\0\0x.npy"s, FileKind::zip},
      {zip_header + "\x0A\0\0\0m/data.pkl"s, FileKind::pytorch},
      {"\x80\x02\x8A\x0Al\xFC", FileKind::pytorch},
      {"\x14\0\0\0ORTM"s, FileKind::ort},
      {"\xFF\xD8\xFF\xE0", FileKind::jpeg},
      {"\x89PNG\r\n\x1A\n", FileKind::png},
      {"RIFF....WEBPVP8 ", FileKind::webp},
      {"GIF89a", FileKind::other_image},
      {"\xEF\xBB\xBF\r\n {}", FileKind::json},
      {"1,2,3\n4,5,6\n", FileKind::unknown},
  };
  for (const auto& c : cases) EXPECT_EQ(sniff(blob(c.content)), c.kind) << describe(c.kind);
}

TEST(Sniff, NoHeaderLengthDisguisesSafetensors) {
  for (const size_t length : {0x108, 0x13C, 0x17B, 0x280, 0x4D42}) {
    std::string header = R"({"__metadata__":{"page":"<html>"}})";
    header.resize(length, ' ');
    EXPECT_EQ(sniff(blob(safetensors_file(header, ""))), FileKind::safetensors) << length;
  }
}

TEST(Sniff, RefusesWhatFailedDownloadsLeave) {
  const auto sniffing = [](const char* content) { return [=] { sniff(blob(content, "m.onnx")); }; };
  EXPECT_THAT(sniffing(""), fails_with("m.onnx", "empty"));
  EXPECT_THAT(sniffing("version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 9\n"),
              fails_with("m.onnx", "Git LFS pointer", "git lfs pull"));
  for (const char* page : {"<!DOCTYPE html>", "\n\n<html lang=en>", "\xEF\xBB\xBF<!-- saved -->\r\n<HTML>"}) {
    EXPECT_THAT(sniffing(page), fails_with("m.onnx", "HTML"));
  }
}

TEST(Sniff, NamesBothKindsWhenOneIsRequired) {
  EXPECT_THAT([] { require_kind(blob("\x89PNG", "m.onnx"), FileKind::onnx); },
              fails_with("m.onnx", "PNG", "not an ONNX model"));
}

}  // namespace
}  // namespace nybble::test
