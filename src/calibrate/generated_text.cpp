#include "calibrate/generated_text.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "generate/sampler.h"
#include "runtime/decoder.h"
#include "text/tokenizer.h"

namespace nybble {
namespace {

// What the model expects in front of a text, as far as its files say.
std::vector<int32_t> opening_of(const ModelSource& source) {
  try {
    const auto tokenizer = text::Tokenizer::load(source);
    return {tokenizer.prefix().begin(), tokenizer.prefix().end()};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::vector<Sample> generate_samples(const std::shared_ptr<const runtime::Model>& model, int64_t tokens,
                                     FunctionRef<void(double)> progress) {
  constexpr int64_t kTogether = 32;
  const int64_t vocabulary = model->decoder().value().vocabulary;
  const int64_t length = std::min({kPagePositions, model->context(), tokens});
  const int64_t count = divide_up(tokens, length);
  std::vector<int32_t> opening = opening_of(model->source());
  opening.resize(std::min<size_t>(opening.size(), length - 1));
  std::mt19937 random(0);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  runtime::Decoder decoder(model);

  std::vector<Sample> samples;
  for (int64_t first = 0; first < count; first += kTogether) {
    const int64_t together = std::min(kTogether, count - first);
    std::vector<runtime::Sequence> sequences(together, runtime::Sequence(model));
    std::vector<std::vector<int32_t>> texts(together, opening);
    std::vector<generate::Sampler> samplers;
    samplers.reserve(together);
    for (int64_t index = 0; index < together; ++index) {
      // A first token at random gives each text its own subject. Vocabularies list their common tokens first.
      texts[index].push_back(static_cast<int32_t>(random() % static_cast<uint64_t>(divide_up(vocabulary, 2))));
      samplers.emplace_back(generate::Sampling{.temperature = 1}, first + index, vocabulary);
    }
    std::vector<float> logits(together * vocabulary);
    const auto logits_of = [&](int64_t index) { return std::span(logits).subspan(index * vocabulary, vocabulary); };
    for (int64_t done = std::ssize(texts.front()); done < length; ++done) {
      std::vector<runtime::Advance> advances(together);
      for (int64_t index = 0; index < together; ++index)
        advances[index] = {&sequences[index], std::span(texts[index]).subspan(sequences[index].length()),
                           logits_of(index)};
      decoder.advance(advances);
      in_context(model->source().name, [&] {
        parallel_for(model->threads(), together,
                     [&](int64_t index, int) { texts[index].push_back(samplers[index].sample(logits_of(index))); });
      });
      progress(static_cast<double>(first * length + together * done) / static_cast<double>(count * length));
    }
    for (const std::vector<int32_t>& text : texts) samples.push_back(sample_of(text));
  }
  return samples;
}

}  // namespace nybble
