#include "tasks/text_encoder.h"

#include <algorithm>
#include <mutex>

#include "base/elements.h"
#include "base/error.h"
#include "import/import.h"

namespace nybble::tasks {
namespace {

// Enough rows for the kernels' full speed, and few enough for their activations to stay in the cache.
constexpr int64_t kBatchTokens = 512;

constexpr std::string_view kIdsInput = "input_ids";
constexpr std::string_view kMaskInput = "attention_mask";
constexpr std::string_view kTypesInput = "token_type_ids";

}  // namespace

text::EncodedText wrap_tokens(const text::Tokenizer& tokenizer, std::span<const text::TokenId> body,
                              int64_t most_tokens, bool truncates_left) {
  const std::span<const text::TokenId> prefix = tokenizer.prefix();
  const std::span<const text::TokenId> suffix = tokenizer.suffix();
  const int64_t room = most_tokens - std::ssize(prefix) - std::ssize(suffix);
  if (room < 1)
    fail("a limit of {} tokens leaves no room for a text. Raise --context, or the model's limit.", most_tokens);
  text::EncodedText encoded = {.tokens = {prefix.begin(), prefix.end()}, .is_truncated = room < std::ssize(body)};
  if (encoded.is_truncated) body = truncates_left ? body.last(room) : body.first(room);
  encoded.tokens.insert(encoded.tokens.end(), body.begin(), body.end());
  encoded.tokens.insert(encoded.tokens.end(), suffix.begin(), suffix.end());
  return encoded;
}

TextEncoder::TextEncoder(const std::shared_ptr<const runtime::Model>& model, int64_t most_tokens,
                         std::optional<text::TokenId> padding)
    : graph_(model, model->find_graph(kTextGraph)), most_tokens_(most_tokens), padding_(padding) {
  in_context(graph_.name(), [&] { read_inputs(); });
}

void TextEncoder::read_inputs() {
  if (graph_.model()->decoder())
    fail("this model generates text, and gives no vectors. Name an encoder, such as a sentence-transformers model.");
  bool has_mask = false;
  for (const TensorInfo& input : graph_.inputs()) {
    if (input.shape.size() != 2 || (input.name != kIdsInput && input.name != kMaskInput && input.name != kTypesInput))
      fail("its input '{}' cannot be made from a text. Name a text encoder.", printable(input.name));
    if (input.name == kIdsInput) input_shape_ = input.shape;
    has_mask |= input.name == kMaskInput;
  }
  if (input_shape_.empty() || input_shape_[0] == 0) fail("it takes no '{}'. Name a text encoder.", kIdsInput);
  if (input_shape_[1] >= 0 && !has_mask && !padding_)
    fail("it takes only texts of {} tokens, and has no '{}'. Export it with a dynamic length.", input_shape_[1],
         kMaskInput);

  if (input_shape_[1] >= 0) most_tokens_ = std::min(most_tokens_, input_shape_[1]);
  if (const int64_t context = graph_.model()->options().context; context > 0)
    most_tokens_ = std::min(most_tokens_, context);
}

// Where an export has fixed a size, the last text fills the spare rows, and masked zeros the spare columns.
std::vector<NamedTensor> TextEncoder::inputs_for(Batch batch) const {
  const int64_t rows = std::max<int64_t>(input_shape_[0], std::ssize(batch));
  const int64_t columns = std::max<int64_t>(input_shape_[1], std::ssize(batch.front()->tokens));
  std::vector<TensorInfo> ports = graph_.inputs();
  for (const TensorInfo& optional : graph_.model()->optional_inputs()) {
    if (optional.name == kTypesInput && !batch.front()->types.empty()) ports.push_back(optional);
  }
  std::vector<NamedTensor> inputs;
  for (const TensorInfo& port : ports) {
    const Tensor tensor = Tensor::zeros(port.dtype, {rows, columns});
    inputs.push_back({port.name, tensor});
    const bool is_mask = port.name == kMaskInput;
    for (int64_t row = 0; row < rows; ++row) {
      const text::EncodedText& text = *batch[std::min<int64_t>(row, std::ssize(batch) - 1)];
      const std::vector<int32_t>& values = port.name == kTypesInput ? text.types : text.tokens;
      for (int64_t i = 0; i < std::ssize(values); ++i)
        store_integer(port.dtype, tensor.mutable_data(), row * columns + i, is_mask ? 1 : values[i]);
      for (int64_t i = std::ssize(values); padding_ && port.name == kIdsInput && i < columns; ++i)
        store_integer(port.dtype, tensor.mutable_data(), row * columns + i, *padding_);
    }
  }
  return inputs;
}

int64_t TextEncoder::most_rows(int64_t length) const {
  if (graph_.mixes_rows()) return 1;
  return input_shape_[0] > 0 ? input_shape_[0] : kBatchTokens / std::max<int64_t>(length, 1);
}

std::vector<TextEncoder::Batch> TextEncoder::cut_into_batches(Batch texts) const {
  std::vector<Batch> batches;
  for (; !texts.empty(); texts = texts.subspan(batches.back().size())) {
    const int64_t length = std::ssize(texts.front()->tokens);
    int64_t rows = 1;
    while (rows < std::min<int64_t>(most_rows(length), std::ssize(texts)) && std::ssize(texts[rows]->tokens) == length)
      ++rows;
    while (rows > 1 && input_shape_[0] < 0 && !graph_.fits_memory_limit({rows, std::max(input_shape_[1], length)}))
      rows /= 2;
    batches.push_back(texts.first(rows));
  }
  return batches;
}

Tensor TextEncoder::run_batch(runtime::Session& session, Batch batch, size_t output) const {
  const std::vector<NamedTensor> inputs = inputs_for(batch);
  const Shape& shape = inputs.front().tensor.shape();
  const Tensor result = session.run(inputs)[output].tensor;
  if (result.shape()[0] != shape[0] || (result.shape().size() == 3 && result.shape()[1] != shape[1]))
    fail("{}: its output does not have a vector for each token. Name a text encoder.", graph_.name());
  return result.dtype() == DType::float32 ? result : result.to(DType::float32);
}

void TextEncoder::run(BatchSessions& sessions, std::span<const text::EncodedText> texts, size_t output,
                      Result take) const {
  std::vector<const text::EncodedText*> sorted;
  for (const text::EncodedText& text : texts)
    text.tokens.empty() ? take(&text - texts.data(), {}) : sorted.push_back(&text);
  std::ranges::sort(sorted, std::greater(), [](const text::EncodedText* text) { return text->tokens.size(); });
  std::vector<Batch> batches = cut_into_batches(sorted);
  const auto tokens_in = [](Batch batch) { return std::ssize(batch) * std::ssize(batch.front()->tokens); };
  // The largest first, so that an arena need not grow again.
  std::ranges::sort(batches, std::greater(), tokens_in);
  std::vector<int64_t> sizes(batches.size());
  std::ranges::transform(batches, sizes.begin(), tokens_in);

  // Each thread would need an arena for one of these.
  const auto long_ones =
      static_cast<size_t>(std::ranges::count_if(sizes, [](int64_t size) { return size > kBatchTokens; }));
  std::mutex taking;
  const auto run_one = [&](runtime::Session& session, Batch batch) {
    const Tensor result = run_batch(session, batch, output);
    const size_t row_size = result.size() / result.shape()[0];
    const std::scoped_lock lock(taking);
    for (size_t row = 0; row < batch.size(); ++row)
      take(batch[row] - texts.data(), result.values<float>().subspan(row * row_size, row_size));
  };
  for (const Batch batch : std::span(batches).first(long_ones)) run_one(sessions.shared(), batch);
  sessions.run(std::span(sizes).subspan(long_ones),
               [&](runtime::Session& session, size_t index) { run_one(session, batches[long_ones + index]); });
}

}  // namespace nybble::tasks
