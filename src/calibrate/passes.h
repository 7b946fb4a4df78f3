// The walks through a model that calibration makes. Each holds one block's weights at a time.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "calibrate/budget.h"
#include "calibrate/layer_quantizer.h"
#include "calibrate/shelf.h"
#include "runtime/backends.h"

namespace nybble::calibration {

// Is told the share of a pass that is done.
using PassProgress = FunctionRef<void(double)>;

// What the survey learns of each subject.
struct Survey {
  std::vector<std::vector<OutputError>> errors;  // For each of the budget's formats.
  std::vector<runtime::FinishedMatrices> probes;
  std::vector<double> probe_errors;
};

class Passes {
 public:
  // The graph, the plan and the journal must outlive it, and it must outlive the matrices that it gives.
  Passes(const Graph& graph, const BlockPlan& plan, const Options& options, const std::filesystem::path& output,
         Journal& journal);

  const PartSettings& exact() const { return exact_; }

  // The most that one sample holds between two blocks.
  int64_t measure_state(State state);

  // Collects the statistics of the exact model. With a budget, it estimates every format's error and makes the probes.
  // Without, it looks only at the shared matrices.
  Survey survey(std::vector<State> samples, const Budget* budget, PassProgress progress);

  // Quantises each layer against the inputs that the layers before it now give. If it `tracks_drift`, the exact model
  // runs too, and each layer aims at its outputs.
  runtime::FinishedMatrices quantize(std::vector<State> samples, std::span<const Choice> choices, bool tracks_drift,
                                     PassProgress progress);

  // The layers that had samples, but no usable inputs in them.
  const std::vector<std::string>& starved_layers() const { return starved_layers_; }

 private:
  // What a stage's layers were given. It is called with the number of an expert, or 0.
  using Inputs = std::function<std::shared_ptr<const StageStatistics>(size_t matrix)>;

  std::vector<size_t> subjects_of(const Stage& stage) const;
  void advance(const Block& block, std::vector<State>& states, const PartSettings& settings,
               const runtime::FinishedMatrices& finished) const;
  std::vector<float> input_scales_for(const Stage& stage, std::span<const Choice> formats, const Inputs& inputs);
  // `states_of` gives a sample's values there, and the exact model's.
  Inputs collect(const Stage& stage, int64_t sample_count, bool tracks_drift, float isotropy,
                 FunctionRef<std::array<State, 2>(int64_t sample)> states_of);
  Inputs unknown_inputs(size_t subject) const;
  void survey_subject(size_t index, const Inputs& inputs, std::span<const float> input_scales, const Budget& budget,
                      Survey& survey);
  // False if the journal does not have it.
  bool recall(size_t subject, const Quantization& format, runtime::FinishedMatrices& finished);
  void finish(size_t subject, const Quantization& format, Shelf::Quantizer quantize,
              runtime::FinishedMatrices& finished);
  void survey_stage(const Block& block, const Stage& stage, std::span<const State> samples, const Budget* budget,
                    Survey& survey);
  void quantize_unstaged(std::span<const Choice> choices, bool has_samples, runtime::FinishedMatrices& finished);
  // There may be no exact states.
  void quantize_stage(const Block& block, const Stage& stage, std::span<const State> exact_states,
                      std::span<const State> states, std::span<const Choice> choices,
                      runtime::FinishedMatrices& finished);

  const Graph& graph_;
  const BlockPlan& plan_;
  Journal& journal_;
  Algebra algebra_;
  Shelf shelf_;
  runtime::BackendChain exact_backends_;
  runtime::BackendChain fast_backends_;
  PartSettings exact_;
  PartSettings fast_;  // It rounds activations, as the saved model will.
  std::map<size_t, Inputs> shared_statistics_;
  std::vector<std::string> starved_layers_;
};

}  // namespace nybble::calibration
