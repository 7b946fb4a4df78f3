// libFuzzer's entry, for the parser that NYBBLE_FUZZ_TARGET names. Whatever the bytes, a parser gives a result or an
// Error, and what it accepts can be used.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "base/shape.h"
#include "formats/gguf.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "nybble/error.h"
#include "nybble/model.h"
#include "serving.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace nybble::fuzz {
namespace {

using Files = std::map<std::string, std::string_view>;

constexpr int64_t kMostBytes = int64_t{32} << 20;

Blob blob_of(std::string_view bytes) { return {"fuzzed", std::as_bytes(std::span(bytes))}; }

// Several files in one input: a name, a line break and the contents, with this between them.
Files files_in(std::string_view input) {
  constexpr std::string_view kBetween = "\n@@@@";
  Files files;
  while (!input.empty()) {
    const std::string_view part = input.substr(0, input.find(kBetween));
    const size_t line = std::min(part.find('\n'), part.size());
    files.emplace(part.substr(0, line), part.substr(std::min(line + 1, part.size())));
    input.remove_prefix(std::min(part.size() + kBetween.size(), input.size()));
  }
  return files;
}

ModelSource source_of(const Files& files) {
  const FileOpener open = [&files](const std::string& name) {
    return files.contains(name) ? std::optional(blob_of(files.at(name))) : std::nullopt;
  };
  return {.kind = ModelSource::Kind::hugging_face, .name = "fuzzed", .open_beside = open, .open_config = open};
}

void load_and_run(std::string_view file, const Files& beside = {}) {
  Options options;
  options.threads = 1;
  options.memory_limit = kMostBytes;
  const Model model = Model::load(blob_of(file).bytes, options, [&beside](const std::string& name) {
    return beside.contains(name) ? std::optional(blob_of(beside.at(name)).bytes) : std::nullopt;
  });
  std::vector<NamedTensor> inputs;
  for (const TensorInfo& input : model.inputs()) {
    Shape shape = input.shape;
    std::ranges::replace(shape, -1, 2);
    if (element_count(shape) > kMostBytes / 64) return;
    inputs.push_back({input.name, Tensor::from(std::vector(element_count(shape), 1.0f), shape).to(input.dtype)});
  }
  model.session().run(inputs);
}

void tokenize(const ModelSource& source) {
  const text::Tokenizer tokenizer = text::Tokenizer::load(source);
  std::vector<text::TokenId> ids = tokenizer.encode("<s>Hello,  wörld's 1234 🌍\r\n\xff ﬁ中文</s>");
  for (int64_t id = 0; id < std::min<int64_t>(tokenizer.size(), 50); ++id)
    ids.push_back(static_cast<text::TokenId>(id));
  tokenizer.decode(ids, true);
}

void fuzz_model(std::string_view input) { load_and_run(input); }

void fuzz_gguf(std::string_view input) {
  if (!Gguf::parse(blob_of(input)).tensors().empty()) return load_and_run(input);
  tokenize(model_source_from_memory(blob_of(input), nullptr));
}

void fuzz_safetensors(std::string_view input) {
  Files files = files_in(input);
  load_and_run(files["model.safetensors"], files);
}

void fuzz_npy(std::string_view input) {
  const auto arrays =
      input.starts_with("PK") ? read_npz(blob_of(input)) : std::vector<NamedTensor>{{"", read_npy(blob_of(input))}};
  for (const NamedTensor& array : arrays) array.tensor.to(DType::float64);
}

void fuzz_tokenizer(std::string_view input) {
  const Files files = files_in(input);
  tokenize(source_of(files));
}

void fuzz_template(std::string_view input) {
  const Files files = {{"chat_template.jinja", input}};
  const text::Conversation conversation = {
      R"([{"role": "system", "content": "Be brief."}, {"role": "user", "content": " é < 🌍\n"},
          {"role": "assistant", "tool_calls": [{"function": {"name": "add", "arguments": {"a": 1.5}}}]}])",
      R"([{"type": "function", "function": {"name": "add", "parameters": {}}}])",
      R"({"s": " héllo, Wörld\n", "n": [3, 1, 2], "d": {"b": 1, "a": [1.0, null]}, "reals": [0.1, 1e16], "big": 1e30,
          "people": [{"name": "bo", "age": 30}, {"name": "Al"}]})"};
  if (const auto chat = text::ChatTemplate::load(source_of(files))) chat->render(conversation);
}

using Target = void (*)(std::string_view);

Target chosen_target() {
  const std::map<std::string, Target> targets = {
      {"onnx", fuzz_model},        {"gguf", fuzz_gguf},       {"safetensors", fuzz_safetensors},
      {"npy", fuzz_npy},           {"nyb", fuzz_model},       {"tokenizer", fuzz_tokenizer},
      {"template", fuzz_template}, {"request", fuzz_request}, {"schema", fuzz_schema},
      {"answer", fuzz_answer}};
  const char* const name = std::getenv("NYBBLE_FUZZ_TARGET");
  if (name != nullptr && targets.contains(name)) return targets.at(name);
  std::fputs(
      "Set NYBBLE_FUZZ_TARGET to onnx, gguf, safetensors, npy, nyb, tokenizer, template, request, schema or answer.\n",
      stderr);
  std::exit(2);
}

}  // namespace
}  // namespace nybble::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const nybble::fuzz::Target target = nybble::fuzz::chosen_target();
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    target(input);
  } catch (const nybble::Error& error) {
    // A failed assertion is our fault, and a control character would reach the terminal.
    const std::string_view message = error.what();
    const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\n'; };
    if (std::ranges::any_of(message, is_control)) throw;
    // The fuzzer learns these words from this very comparison, and writes them into names.
    const auto blames_us = [](std::string_view text) { return text.find("internal error") != std::string_view::npos; };
    if (blames_us(message) && !blames_us(input)) throw;
  }
  return 0;
}
