#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "compile/bind.h"
#include "formats/model_source.h"
#include "ir/decoder.h"
#include "nybble/tensor_info.h"
#include "runtime/backends.h"
#include "runtime/cache.h"
#include "runtime/loader.h"
#include "runtime/platform.h"

namespace nybble::runtime {

constexpr int64_t kTypicalPrompt = 128;
// Of a language model's ports: the batch, the length, and that of an encoder's text.
constexpr int32_t kPortSymbols = 3;

using ShapesByName = std::map<std::string, Shape>;

// What a run at given sizes will be, known without running.
struct Forecast {
  std::vector<Shape> input_shapes;
  BoundSegment first_segment;
  // Weights as they are held, the arena, the inputs and the outputs, and a language model's KV cache.
  int64_t needed_bytes = 0;
  // With the dequantised copies that there is room for.
  int64_t peak_bytes = 0;
  // Later sizes depend on data, and are not counted.
  bool is_lower_bound = false;
};

// One of a model's graphs besides its main one. The model must outlive it.
struct ModelGraph {
  const Program* program;
  const Plan* plan;
};

// A compiled model. Any number of sessions and threads may share it. Errors name the model.
class Model {
 public:
  // A `device` is used in place of the one that the options name. `edit` is as in CompileSettings.
  Model(ModelSource source, Options options, std::shared_ptr<const gpu::Device> device = {},
        const std::function<void(Graph&)>& edit = {});

  const ModelSource& source() const { return source_; }
  const Options& options() const { return options_; }
  Backends backends() const { return backends_.backends(); }
  // Null unless the first of them is a GPU's.
  const gpu::GpuBackend* gpu() const { return backends_.gpu(); }
  int threads() const { return threads_; }
  const Program& program() const { return program_; }
  const Cache& cache() const { return cache_; }
  const CacheOutcome& cache_outcome() const { return cache_outcome_; }

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& optional_inputs() const { return optional_inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }

  // Optional inputs are compiled in as constants. This is the program in which the named ones are real inputs; it is
  // compiled when it is first asked for.
  const Program& program_overriding(const std::set<std::string>& names) const;

  // Whether it has a prediction head, and its options let that guess.
  bool uses_prediction_head() const;
  // Nothing if it has no such companion.
  std::optional<ModelGraph> find_graph(std::string_view name) const;
  // A folder's image classifier without its head. It too is compiled when it is first asked for.
  ModelGraph backbone() const;

  // A plan with no steps, whose inputs and outputs are those that a caller sees.
  const Plan& ports() const { return ports_; }

  // Of a model that generates text. The rest of this group is only for those.
  const std::optional<DecoderInfo>& decoder() const { return decoder_; }
  // Whether it can read a text from the start, as one with an encoder cannot.
  bool continues_texts() const { return decoder_ && !decoder_->encoder; }
  int64_t context() const { return options_.context != 0 ? options_.context : decoder_.value().context; }
  int64_t chunk() const;
  const CacheLayout& cache_layout() const { return *cache_layout_; }
  KvCache make_kv_cache() const { return KvCache(cache_layout_, kv_store_); }
  int64_t kv_bytes(int64_t tokens) const { return cache_layout_->bytes_for(tokens, chunk()); }
  // The most that all its KV caches may come to, for their part on a device to fit there.
  int64_t kv_room() const;
  // Throws if a sequence of this length would outgrow the context.
  void check_length(int64_t length) const;
  // How many rows of a batch of `input_ids` are read at a time, each with its own KV cache.
  int64_t sequences_run_together(int64_t batch, int64_t length) const;

  // Sizes that `shapes` leave open get typical values. Without any, a language model generates up to its whole context.
  Forecast forecast(const ShapesByName& shapes) const;
  // Throws if such a run would need more than the memory limit.
  void admit(const ShapesByName& shapes) const;
  // The same, but only if no inputs could bring it under the limit.
  void admit_some_input() const;
  // Binds at these sizes, and a language model at every size of step, so that the tuner sees them.
  void tune(const ShapesByName& shapes) const;
  Platform& platform() const { return *platform_; }

 private:
  Loaded load(const std::set<std::string>& overridden_inputs, const std::function<void(Graph&)>& edit) const;
  Forecast forecast_graph(const ShapesByName& shapes) const;
  Forecast forecast_decoder(const ShapesByName& shapes) const;
  int64_t encoder_bytes(const Shape& input) const;
  BoundSegment bind_rows(int64_t rows, int64_t wanted_rows) const;

  ModelSource source_;
  Options options_;
  Cache cache_;
  BackendChain backends_;
  std::unique_ptr<Platform> platform_;
  int threads_;
  CacheOutcome cache_outcome_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> optional_inputs_;
  std::vector<TensorInfo> outputs_;
  std::optional<DecoderInfo> decoder_;
  Program program_;
  Plan ports_;
  std::shared_ptr<const CacheLayout> cache_layout_;
  KvStore* kv_store_ = nullptr;
  mutable ForkSafeMutex variants_mutex_;
  mutable std::map<std::set<std::string>, Program> variants_;
};

// Throws for options that no model could load with, so that they are reported before a download.
void check_options(const Options& options);

}  // namespace nybble::runtime
