#include "tasks/embedder.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/error.h"
#include "runtime/input_shapes.h"

namespace nybble::tasks {
namespace {

// Enough rows for the kernels' full speed, and few enough for their activations to stay in the cache.
constexpr int64_t kBatchTokens = 512;
// Texts are tokenized and sorted by length this many at a time, to bound memory.
constexpr size_t kSortedTogether = 16384;

constexpr std::string_view kIdsInput = "input_ids";
constexpr std::string_view kMaskInput = "attention_mask";
constexpr std::string_view kTypesInput = "token_type_ids";

// As a dynamically quantised export does, which takes one scale from the least and the largest value of a whole batch.
bool reduces_over_batch(const Plan& plan) {
  const auto is_such_a_step = [](const Step& step) {
    const auto* reduce = std::get_if<Reduce>(&step.op);
    if (reduce == nullptr || !is_float(step.reads.front().type.dtype)) return false;
    return product(std::span(step.reads.front().type.shape).first(reduce->first_axis)) == 1;
  };
  return std::ranges::any_of(plan.segments, [&](const Segment& segment) {
    return std::ranges::any_of(segment.steps, is_such_a_step) ||
           std::ranges::any_of(segment.branches, reduces_over_batch);
  });
}

}  // namespace

Embedder::Embedder(const ModelSource& source, const EmbedOptions& options, ModelLoader load_model)
    : recipe_(EmbeddingRecipe::load(source, options)),
      tokenizer_(text::Tokenizer::load(source, recipe_.lowers_case)),
      model_(load_model()),
      assumes_pooling_(recipe_.poolings.empty()),
      mixes_rows_(reduces_over_batch(model_->program().plan)) {
  if (assumes_pooling_) recipe_.poolings = {Pooling::mean};
  if (!recipe_.pools_prompt && !recipe_.prompt.empty())
    unpooled_tokens_ = std::ssize(tokenizer_.prefix()) + std::ssize(encode(""));
  in_context(source.name, [&] {
    if (model_->decoder())
      fail("this model generates text, and gives no vectors. Name an encoder, such as a sentence-transformers model.");
    read_inputs();
    read_output();
  });
}

void Embedder::read_inputs() {
  bool has_mask = false;
  for (const TensorInfo& input : model_->inputs()) {
    if (input.shape.size() != 2 || (input.name != kIdsInput && input.name != kMaskInput && input.name != kTypesInput))
      fail("its input '{}' cannot be made from a text. Name a text encoder.", printable(input.name));
    if (input.name == kIdsInput) input_shape_ = input.shape;
    has_mask |= input.name == kMaskInput;
  }
  if (input_shape_.empty() || input_shape_[0] == 0) fail("it takes no '{}'. Name a text encoder.", kIdsInput);
  if (input_shape_[1] >= 0 && !has_mask)
    fail("it takes only texts of {} tokens, and has no '{}'. Export it with a dynamic length.", input_shape_[1],
         kMaskInput);

  if (input_shape_[1] >= 0) recipe_.most_tokens = std::min(recipe_.most_tokens, input_shape_[1]);
  if (const int64_t context = model_->options().context; context > 0)
    recipe_.most_tokens = std::min(recipe_.most_tokens, context);
  if (recipe_.most_tokens <= std::ssize(tokenizer_.prefix()) + std::ssize(tokenizer_.suffix()))
    fail("a limit of {} tokens leaves no room for a text. Raise --context, or the model's limit.", recipe_.most_tokens);
}

void Embedder::read_output() {
  const std::vector<TensorInfo>& outputs = model_->outputs();
  const auto states = std::ranges::find_if(outputs, [](const TensorInfo& output) {
    return (output.name == "last_hidden_state" || output.name == "token_embeddings") && output.shape.size() == 3 &&
           output.shape[2] > 0;
  });
  if (states == outputs.end()) {
    fail(
        "it has no output 'last_hidden_state' of shape [batch, length, width], only {}. Name an encoder without a "
        "task's head.",
        runtime::list_ports(model_->program().plan.outputs));
  }
  output_ = states - outputs.begin();
  width_ = states->shape[2];

  dimensions_ = width_ * std::ssize(recipe_.poolings);
  for (const VectorStage& stage : recipe_.stages) {
    const auto* dense = std::get_if<Dense>(&stage);
    if (dense == nullptr) continue;
    if (dense->inputs != dimensions_)
      fail("a Dense module takes {} values, but is given {}. Check the pooling.", dense->inputs, dimensions_);
    dimensions_ = std::ssize(dense->bias);
  }
  dimensions_ = std::min(dimensions_, recipe_.most_dimensions);
}

std::vector<text::TokenId> Embedder::encode(std::string_view text) const {
  return tokenizer_.encode(recipe_.prompt + std::string(text), {.add_special = false});
}

Embedder::Item Embedder::item_for(std::span<const std::string> texts, size_t index,
                                  std::vector<size_t>& truncated) const {
  const std::span<const text::TokenId> prefix = tokenizer_.prefix();
  const std::span<const text::TokenId> suffix = tokenizer_.suffix();
  const std::vector<text::TokenId> body = encode(texts[index]);
  const int64_t kept =
      std::min<int64_t>(std::ssize(body), recipe_.most_tokens - std::ssize(prefix) - std::ssize(suffix));
  if (kept < std::ssize(body)) truncated.push_back(index);
  Item item = {index, {prefix.begin(), prefix.end()}};
  const auto first = recipe_.truncates_left.value_or(tokenizer_.truncates_left()) ? body.end() - kept : body.begin();
  item.tokens.insert(item.tokens.end(), first, first + kept);
  item.tokens.insert(item.tokens.end(), suffix.begin(), suffix.end());
  return item;
}

// Where an export has fixed a size, the last text fills the spare rows, and masked zeros the spare columns.
std::vector<NamedTensor> Embedder::inputs_for(std::span<const Item> batch) const {
  const int64_t rows = std::max<int64_t>(input_shape_[0], std::ssize(batch));
  const int64_t columns = std::max<int64_t>(input_shape_[1], std::ssize(batch.front().tokens));
  std::vector<NamedTensor> inputs;
  for (const TensorInfo& input : model_->inputs()) {
    const Tensor tensor = Tensor::zeros(input.dtype, {rows, columns});
    inputs.push_back({input.name, tensor});
    if (input.name == kTypesInput) continue;
    const bool is_mask = input.name == kMaskInput;
    for (int64_t row = 0; row < rows; ++row) {
      const std::vector<text::TokenId>& tokens = batch[std::min<int64_t>(row, std::ssize(batch) - 1)].tokens;
      for (int64_t i = 0; i < std::ssize(tokens); ++i)
        store_integer(input.dtype, tensor.mutable_data(), row * columns + i, is_mask ? 1 : tokens[i]);
    }
  }
  return inputs;
}

void Embedder::embed_batch(runtime::Session& session, std::span<const Item> batch, std::span<float> vectors) const {
  const std::string& name = model_->source().name;
  const int64_t length = std::ssize(batch.front().tokens);
  const std::vector<NamedTensor> inputs = inputs_for(batch);
  const Shape& shape = inputs.front().tensor.shape();
  Tensor states = session.run(inputs)[output_].tensor;
  if (states.shape() != Shape{shape[0], shape[1], width_})
    fail("{}: its output does not have a vector for each token. Name a text encoder.", name);
  if (states.dtype() != DType::float32) states = states.to(DType::float32);

  for (int64_t row = 0; row < std::ssize(batch); ++row) {
    const std::span<const float> own_states = states.values<float>().subspan(row * shape[1] * width_, length * width_);
    std::vector<float> vector;
    for (const Pooling pooling : recipe_.poolings) pool(pooling, own_states, width_, unpooled_tokens_, vector);
    for (const VectorStage& stage : recipe_.stages) tasks::apply(stage, vector);
    vector.resize(dimensions_);
    if (recipe_.normalizes_last) tasks::apply(Normalize(), vector);
    if (!std::ranges::all_of(vector, [](float value) { return std::isfinite(value); }))
      fail("{}: its output is NaN or infinite. Its weights may be damaged: download them again.", name);
    std::copy_n(vector.begin(), dimensions_, vectors.subspan(batch[row].index * dimensions_).begin());
  }
}

int64_t Embedder::most_rows(int64_t length) const {
  if (mixes_rows_) return 1;
  return input_shape_[0] > 0 ? input_shape_[0] : kBatchTokens / std::max<int64_t>(length, 1);
}

bool Embedder::fits_memory_limit(int64_t rows, int64_t length) const {
  const int64_t limit = model_->options().memory_limit;
  if (limit == 0) return true;
  runtime::ShapesByName shapes;
  for (const TensorInfo& input : model_->inputs()) shapes[input.name] = {rows, std::max(input_shape_[1], length)};
  return model_->forecast(shapes).needed_bytes <= limit;
}

Embeddings Embedder::embed(std::span<const std::string> texts, Progress progress) const {
  Embeddings result = {Tensor::zeros(DType::float32, {std::ssize(texts), dimensions_})};
  runtime::Session session(model_);
  for (size_t done = 0; done < texts.size();) {
    std::vector<Item> items;
    for (size_t index = done; index < std::min(done + kSortedTogether, texts.size()); ++index)
      items.push_back(item_for(texts, index, result.truncated));
    // The longest first, so that the arena need not grow again.
    std::sort(items.begin(), items.end(),
              [](const Item& a, const Item& b) { return a.tokens.size() > b.tokens.size(); });

    for (std::span<const Item> rest = items; !rest.empty();) {
      const int64_t length = std::ssize(rest.front().tokens);
      int64_t rows = 1;
      while (rows < std::min<int64_t>(most_rows(length), std::ssize(rest)) && std::ssize(rest[rows].tokens) == length)
        ++rows;
      while (rows > 1 && input_shape_[0] < 0 && !fits_memory_limit(rows, length)) rows /= 2;
      if (length > 0) embed_batch(session, rest.first(rows), result.vectors.mutable_values<float>());
      rest = rest.subspan(rows);
      progress(done += rows);
    }
  }
  return result;
}

}  // namespace nybble::tasks
