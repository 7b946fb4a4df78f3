#include "measure/comparison.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"
#include "runtime/session.h"

namespace nybble {
namespace {

using ModelPointer = std::shared_ptr<const runtime::Model>;

// Every layer's results are held at once, so they come from only a little of the data.
std::vector<Sample> layer_samples(const std::vector<Sample>& samples, bool is_language_model) {
  constexpr size_t kTokens = 96;
  constexpr int64_t kOthers = 2;
  if (!is_language_model) return spread(samples, kOthers);
  std::vector<int32_t> tokens = tokens_of(samples.front());
  tokens.resize(std::min(tokens.size(), kTokens));
  return {sample_of(tokens)};
}

// One of the two models, reading a text a little at a time, since logits are large.
class Reader {
 public:
  explicit Reader(const ModelPointer& model)
      : vocabulary_(model->decoder().value().vocabulary), decoder_(model), sequence_(model) {}

  void restart() { sequence_.restart(); }

  Tensor read(std::span<const int32_t> tokens) {
    Tensor logits = Tensor::zeros(DType::float32, {std::ssize(tokens), vocabulary_});
    const runtime::Advance advance = {&sequence_, tokens, logits.mutable_values<float>()};
    decoder_.advance({&advance, 1});
    return logits;
  }

 private:
  int64_t vocabulary_;
  runtime::Decoder decoder_;
  runtime::Sequence sequence_;
};

void compare_predictions(const ModelPointer& model, const ModelPointer& baseline, const std::vector<Sample>& samples,
                         FunctionRef<void(double)> progress, Comparison& result) {
  constexpr int64_t kRows = 128;
  const int64_t vocabulary = model->decoder().value().vocabulary;
  if (!baseline->decoder() || baseline->decoder().value().vocabulary != vocabulary) {
    fail("{}: it is not a language model with the {} tokens of {}. Compare two forms of one model.",
         baseline->source().name, vocabulary, model->source().name);
  }
  Reader own(model);
  Reader other(baseline);
  Divergence& divergence = result.language.emplace();
  Difference& difference = result.outputs.emplace_back(OutputDifference{"logits"}).difference;
  for (size_t index = 0; index < samples.size(); ++index) {
    const std::vector<int32_t> tokens = tokens_of(samples[index]);
    own.restart();
    other.restart();
    for (int64_t first = 0; first < std::ssize(tokens); first += kRows) {
      const auto piece = std::span(tokens).subspan(first, std::min(kRows, std::ssize(tokens) - first));
      const Tensor ours = own.read(piece);
      const Tensor theirs = other.read(piece);
      difference.add(ours, theirs);
      std::vector<Divergence> rows(piece.size());
      parallel_for(model->threads(), std::ssize(piece), [&](int64_t row, int) {
        const auto row_of = [&](const Tensor& logits) {
          return logits.values<float>().subspan(row * vocabulary, vocabulary);
        };
        rows[row].add(row_of(ours), row_of(theirs),
                      first + row + 1 < std::ssize(tokens) ? tokens[first + row + 1] : -1);
      });
      for (const Divergence& row : rows) divergence += row;
    }
    progress(static_cast<double>(index + 1) / static_cast<double>(samples.size()));
  }
}

struct OutputPair {
  size_t own;
  size_t baseline;
};

// By name. Two models with as many outputs may also name the one in some place differently.
std::vector<OutputPair> pair_outputs(const std::vector<TensorInfo>& own, const std::vector<TensorInfo>& baseline) {
  const auto place_in = [](const std::vector<TensorInfo>& outputs, const TensorInfo& output) -> size_t {
    return std::ranges::find(outputs, output.name, &TensorInfo::name) - outputs.begin();
  };
  std::vector<OutputPair> pairs;
  for (size_t index = 0; index < own.size(); ++index) {
    if (const size_t namesake = place_in(baseline, own[index]); namesake < baseline.size()) {
      pairs.push_back({index, namesake});
    } else if (own.size() == baseline.size() && place_in(own, baseline[index]) == own.size()) {
      pairs.push_back({index, index});
    }
  }
  return pairs;
}

void compare_outputs(const ModelPointer& model, const ModelPointer& baseline, const std::vector<Sample>& samples,
                     FunctionRef<void(double)> progress, Comparison& result) {
  const std::vector<OutputPair> pairs = pair_outputs(model->outputs(), baseline->outputs());
  if (pairs.empty())
    fail("{}: it has no output in common with {}. Compare two forms of one model.", baseline->source().name,
         model->source().name);
  for (const OutputPair& pair : pairs) result.outputs.push_back({model->outputs()[pair.own].name});
  const auto list_unpaired = [&](const runtime::Model& side, size_t OutputPair::* place, const char* other_side) {
    for (size_t index = 0; index < side.outputs().size(); ++index) {
      if (std::ranges::count(pairs, index, place) == 0)
        result.outputs.push_back({.name = side.outputs()[index].name, .missing_from = other_side});
    }
  };
  list_unpaired(*model, &OutputPair::own, "baseline");
  list_unpaired(*baseline, &OutputPair::baseline, "model");

  runtime::Session own(model);
  runtime::Session other(baseline);
  for (size_t index = 0; index < samples.size(); ++index) {
    const std::vector<NamedTensor> ours = own.run(samples[index]);
    const std::vector<NamedTensor> theirs = other.run(renamed_for(baseline->inputs(), samples[index]));
    for (size_t output = 0; output < pairs.size(); ++output)
      result.outputs[output].difference.add(ours[pairs[output].own].tensor, theirs[pairs[output].baseline].tensor);
    progress(static_cast<double>(index + 1) / static_cast<double>(samples.size()));
  }
}

}  // namespace

Comparison compare_models(const ModelPointer& model, const ModelPointer& baseline, const std::vector<Sample>& samples,
                          FunctionRef<void(double)> progress) {
  Comparison result;
  (model->continues_texts() ? compare_predictions : compare_outputs)(model, baseline, samples, progress, result);
  if (model->decoder() && !model->continues_texts()) return result;
  std::vector<Sample> few = layer_samples(samples, model->decoder().has_value());
  // The models that show their layers have their optional inputs compiled in.
  const auto is_required = [&](const NamedTensor& input) {
    return std::ranges::count(model->inputs(), input.name, &TensorInfo::name) > 0;
  };
  if (!std::ranges::all_of(few.front(), is_required)) return result;
  result.layers = compare_layers(*model, *baseline, few);
  result.first_jump = find_first_jump(result.layers);
  return result;
}

}  // namespace nybble
