// The part of samples.h that concerns tokens.
#include <algorithm>
#include <numeric>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "measure/samples.h"
#include "runtime/decoder.h"
#include "tasks/embedding_recipe.h"
#include "text/tokenizer.h"

namespace nybble {
namespace {

using Tokens = std::vector<int32_t>;

// Of a very long text, pieces from all over it, cut between characters.
std::string thinned(std::string_view text, int64_t wanted_tokens) {
  constexpr size_t kPieces = 64;
  const size_t piece = std::max<size_t>(wanted_tokens, 1024);  // So each token may take 64 bytes.
  if (text.size() / kPieces <= piece) return std::string(text);
  const auto boundary = [&](size_t place) {
    while (place < text.size() && (text[place] & 0xc0) == 0x80) ++place;
    return place;
  };
  std::string kept;
  for (size_t index = 0; index < kPieces; ++index) {
    const size_t first = boundary(index * (text.size() / kPieces));
    kept += text.substr(first, boundary(first + piece) - first);
  }
  return kept;
}

Tokens framed(std::span<const int32_t> before, std::span<const int32_t> body, std::span<const int32_t> after) {
  Tokens tokens(before.begin(), before.end());
  tokens.insert(tokens.end(), body.begin(), body.end());
  tokens.insert(tokens.end(), after.begin(), after.end());
  return tokens;
}

std::vector<Sample> decoder_samples(std::span<const int32_t> text, const text::Tokenizer& tokenizer,
                                    const DecoderInfo& decoder, const SampleLimits& limits) {
  const int64_t body = std::min(limits.window, limits.tokens) - std::ssize(tokenizer.prefix());
  if (body < 1) fail("there is no room for a text in {} tokens. Allow more.", std::min(limits.window, limits.tokens));
  std::vector<Sample> samples;
  for (int64_t first = 0; first < std::ssize(text); first += body) {
    const Tokens tokens = framed(tokenizer.prefix(), text.subspan(first, std::min(body, std::ssize(text) - first)), {});
    for (const int32_t token : tokens) runtime::check_token(decoder, token);
    samples.push_back(sample_of(tokens));
  }
  return spread(samples, divide_up(limits.tokens, limits.window));
}

// Each row is as long as the first, unless the model's length is fixed; then masked zeros fill it.
Sample encoder_sample(const std::vector<Tokens>& rows, const std::vector<TensorInfo>& inputs) {
  Sample sample;
  for (const TensorInfo& input : inputs) {
    const Shape shape = {std::max<int64_t>(input.shape[0], std::ssize(rows)),
                         std::max<int64_t>(input.shape[1], std::ssize(rows.front()))};
    const Tensor tensor = Tensor::zeros(input.dtype, shape);
    sample.push_back({input.name, tensor});
    for (int64_t row = 0; row < shape[0] && input.name != "token_type_ids"; ++row) {
      const Tokens& tokens = rows[row % rows.size()];
      for (int64_t i = 0; i < std::ssize(tokens); ++i) {
        const int64_t other = input.name == "position_ids" ? i : 1;
        store_integer(input.dtype, tensor.mutable_data(), row * shape[1] + i,
                      input.name == kTokenInput ? tokens[i] : other);
      }
    }
  }
  return sample;
}

const TensorInfo& encoder_ids(const std::vector<TensorInfo>& inputs) {
  for (const TensorInfo& input : inputs) {
    constexpr std::array<std::string_view, 4> kNames = {kTokenInput, "attention_mask", "token_type_ids",
                                                        "position_ids"};
    if (input.shape.size() != 2 || std::ranges::count(kNames, input.name) == 0)
      fail("the model's input '{}' cannot be made from a text. Give images, or an npz of its inputs.", input.name);
  }
  const auto ids = std::ranges::find(inputs, kTokenInput, &TensorInfo::name);
  if (ids == inputs.end()) fail("the model takes no '{}'. Give images, or an npz of its inputs.", kTokenInput);
  return *ids;
}

// An encoder is given phrases, sentences and paragraphs, so the text is cut to each of those lengths in turn.
std::vector<Sample> encoder_samples(std::span<const int32_t> text, const text::Tokenizer& tokenizer,
                                    const SampleTarget& target, const SampleLimits& limits) {
  constexpr std::array<int64_t, 5> kLengths = {24, 12, 48, 128, 20};
  constexpr int64_t kBatchTokens = 384;
  const Shape& fixed = encoder_ids(target.inputs).shape;
  int64_t longest = std::min(limits.window, tasks::EmbeddingRecipe::load(target.source, {}).most_tokens);
  if (fixed[1] > 0) longest = fixed[1];
  const bool can_pad = std::ranges::count(target.inputs, "attention_mask", &TensorInfo::name) > 0;
  const auto specials = std::ssize(tokenizer.prefix()) + std::ssize(tokenizer.suffix());

  std::vector<Sample> samples;
  const int64_t all = std::ssize(text);
  while (!text.empty()) {
    const int64_t length =
        fixed[1] > 0 && !can_pad ? longest : std::min(longest, kLengths[samples.size() % kLengths.size()]);
    const int64_t body = std::min<int64_t>(std::max<int64_t>(length - specials, 1), std::ssize(text));
    if (body + specials < length && fixed[1] > 0 && !can_pad) break;
    const int64_t most_rows = fixed[0] > 0 ? fixed[0] : divide_up(kBatchTokens, std::max(fixed[1], length));
    std::vector<Tokens> rows;
    for (; std::ssize(rows) < most_rows && std::ssize(text) >= body; text = text.subspan(body))
      rows.push_back(framed(tokenizer.prefix(), text.first(body), tokenizer.suffix()));
    samples.push_back(encoder_sample(rows, target.inputs));
  }
  if (samples.empty()) fail("the model takes exactly {} tokens, and the text has fewer. Give a longer one.", longest);
  return spread(samples, std::min(divide_up(std::ssize(samples) * limits.tokens, all), 4 * limits.items));
}

}  // namespace

SampleSet samples_from_text(std::string_view text, const SampleTarget& target, const SampleLimits& limits) {
  if (!target.decoder) encoder_ids(target.inputs);
  const auto tokenizer = text::Tokenizer::load(target.source);
  const Tokens tokens = tokenizer.encode(thinned(text, limits.tokens), {.add_special = false});
  if (tokens.empty() || text.find_first_not_of(" \t\n") == std::string_view::npos)
    fail("it holds no text. Give some that is like what the model will read.");
  return {target.decoder ? decoder_samples(tokens, tokenizer, *target.decoder, limits)
                         : encoder_samples(tokens, tokenizer, target, limits),
          std::ssize(tokens)};
}

Sample sample_of(const std::vector<int32_t>& tokens) {
  return {{std::string(kTokenInput), Tensor::from(tokens, {1, std::ssize(tokens)}).to(DType::int64)}};
}

std::vector<int32_t> tokens_of(const Sample& sample) { return to_vector<int32_t>(sample.front().tensor); }

}  // namespace nybble
