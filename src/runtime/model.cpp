#include "runtime/model.h"

#include <algorithm>
#include <bit>

#include "base/cpu_features.h"
#include "base/error.h"
#include "base/shape.h"
#include "compile/recipe.h"
#include "import/import.h"
#include "runtime/device/device_platform.h"
#include "runtime/input_shapes.h"

namespace nybble::runtime {
namespace {

// Enough rows to hide the unpacking of the weights, and few enough that the activations stay in the caches.
constexpr int64_t kUsualChunk = 256;
constexpr int64_t kLowMemoryChunk = 48;
// On tensor cores, even a layer's narrowest product should have a tile for each compute unit.
constexpr uint64_t kChunkRowsPerUnit = 16;
constexpr int64_t kLargestUsualChunk = 2048;
// A KV cache rounds each sequence up to a page, so very many short ones would take much memory and save no time.
constexpr int64_t kMostSequencesTogether = 8;
// For one sequence's earlier recurrent states. Two serve the ends of a chat's last two messages.
constexpr int64_t kSnapshotBytes = 512 << 20;
constexpr int64_t kFewestSnapshots = 2;

void check_ranges(const Options& options) {
  if (options.memory_limit < 0)
    fail("memory cannot be limited to {} bytes. Set --memory-limit to a size, or to 0 for none.", options.memory_limit);
  if (!(options.tune_budget >= 0))
    fail("tuning cannot take {} seconds. Set --tune-budget to a positive number.", options.tune_budget);
  if (options.context < 0 || options.context > kLongestAxis)
    fail("a context cannot have {} tokens. Set --context to between 1 and {}.", options.context, kLongestAxis);
  if (options.device < Options::kBestDevice)
    fail("there is no device {}. Set --device to a number that `nybble devices` lists.", options.device);
  if (options.kv_bits != 0 && options.kv_bits != 4 && options.kv_bits != 8)
    fail("a KV cache cannot have {} bits. Set --kv-bits to 8 or 4.", options.kv_bits);
  if (options.draft.empty()) fail("--draft is empty. Set it to auto, off or a smaller model.");
  if (options.chunk < 0) fail("a chunk cannot have {} tokens. Set --chunk to 1 or more.", options.chunk);
}

// With an encoder, its input comes first, as in transformers.
Plan language_model_ports(const DecoderInfo& info, const Program& program) {
  const Dim batch = Dim::length_symbol(0, "batch", 1);
  const Dim length = Dim::length_symbol(1, "length", std::min(kTypicalPrompt, info.context));
  Plan ports = {
      .inputs = {{info.encoder ? "decoder_input_ids" : "input_ids", {.type = {DType::int64, {batch, length}}}}},
      .outputs = {{"logits", {.type = {DType::float32, {batch, length, info.vocabulary}}}}}};
  if (!info.encoder) return ports;
  const PlanPort& input = program.companion(kEncoderGraph).inputs.front();
  Type type = input.use.type;
  type.shape[0] = batch;
  if (info.encoder->reads_tokens)
    type.shape[1] = Dim::length_symbol(2, "encoder_length", std::min(kTypicalPrompt, info.encoder->most_positions));
  ports.inputs.insert(ports.inputs.begin(), {input.name, {.type = type}});
  return ports;
}

int64_t most_companion_positions(const Model& model) {
  if (model.uses_prediction_head()) return std::min(kMostHeadPositions, model.context());
  const std::optional<EncoderInfo> encoder = model.decoder() ? model.decoder()->encoder : std::nullopt;
  if (!encoder) return 0;
  return encoder->reads_tokens ? std::min(encoder->most_positions, model.context()) : encoder->most_positions;
}

std::shared_ptr<const CacheLayout> find_cache_layout(const Program& program, Backends backends, const Options& options,
                                                     int64_t companion_positions) {
  const bool has_codes = is_quantized(program);
  CacheLayout layout = CacheLayout::of_program(program, [&](const Step& step) {
    KvLayout state = KvLayout::of_step(step, options.precision, has_codes);
    state.is_on_device = backend_named(step.backend, backends).device_memory().has_value();
    if (!state.is_on_device && !state.is_recurrent()) state.code_bits = options.kv_bits;
    return state;
  });
  layout.companion_positions = companion_positions;
  const int64_t budget = options.memory == MemoryMode::low ? 0 : kSnapshotBytes;
  layout.snapshots = std::clamp(budget / std::max<int64_t>(layout.state_bytes(), 1), kFewestSnapshots, kMostSnapshots);
  return std::make_shared<const CacheLayout>(std::move(layout));
}

std::unique_ptr<Platform> make_platform(const Options& options, const BackendChain& chain, const Cache& cache) {
  std::string key = fmt::format("tuning {} {}", name_of(choose_isa(options.isa)), static_cast<int>(options.precision));
  const gpu::GpuBackend* const gpu = chain.gpu();
  // On a device, the memory mode decides which kernels there are and what they cost.
  if (gpu != nullptr) key += fmt::format(" {} {}", gpu->target().device.key(), static_cast<int>(options.memory));
  Tuner::Store store = {[=] { return cache.read_record(key); },
                        [=](std::string_view text) { cache.write_record(key, text); }};
  if (gpu == nullptr) return std::make_unique<Platform>(options, chain.backends(), std::move(store));
  return std::make_unique<DevicePlatform>(options, *gpu, chain.backends(), std::move(store));
}

}  // namespace

void check_options(const Options& options) {
  check_quantization_options(options);
  check_ranges(options);
  resolve_threads(options.threads);
  static_cast<void>(BackendChain(options));
  static_cast<void>(Cache(options));
}

Model::Model(ModelSource source, Options options, std::shared_ptr<const gpu::Device> device,
             const std::function<void(Graph&)>& edit)
    : source_(std::move(source)),
      options_(std::move(options)),
      cache_(options_),
      backends_(options_, cache_, std::move(device)),
      platform_(make_platform(options_, backends_, cache_)),
      threads_(resolve_threads(options_.threads)) {
  check_ranges(options_);
  Loaded loaded = load({}, edit);
  cache_outcome_ = std::move(loaded.cache);
  program_ = std::move(loaded.model.program);
  optional_inputs_ = std::move(loaded.model.optional_inputs);
  decoder_ = loaded.model.decoder;
  if (!decoder_ && options_.draft != "auto" && options_.draft != "off") {
    fail("{}: this model does not generate text, so it has no use for the draft '{}'. Leave out --draft.", source_.name,
         printable(options_.draft));
  }
  const bool is_stretched = decoder_ && context() > decoder_->context;
  if (is_stretched && decoder_->has_position_table) {
    fail("{}: the model has only {} positions. Set --context to that or less.", source_.name, decoder_->context);
  }

  if (is_stretched) {
    program_.notices.push_back(
        fmt::format("the model was made for {} tokens, and may answer poorly beyond them.", decoder_->context));
  }
  cache_layout_ = find_cache_layout(program_, backends(), options_, most_companion_positions(*this));
  if (options_.kv_bits != 0 && std::ranges::any_of(cache_layout_->kinds, &KvLayout::is_on_device))
    program_.notices.emplace_back(
        "--kv-bits applies to the layers that run on the CPU. A GPU's KV cache holds floats.");
  kv_store_ = platform_->keep_caches(cache_layout_, decoder_ ? context() : 0, chunk());
  ports_ = decoder_ ? language_model_ports(*decoder_, program_)
                    : Plan{.inputs = program_.plan.inputs, .outputs = program_.plan.outputs};
  for (const PlanPort& port : ports_.inputs) inputs_.push_back(describe(port));
  for (const PlanPort& port : ports_.outputs) outputs_.push_back(describe(port));
}

Loaded Model::load(const std::set<std::string>& overridden_inputs, const std::function<void(Graph&)>& edit) const {
  while (true) {
    const CompileSettings settings = {options_,          backends(), threads_,
                                      rewrites_are_on(), edit,       platform_->room_for_weights()};
    Loaded loaded = load_compiled(source_, overridden_inputs, settings, cache_);
    const Program& program = loaded.model.program;
    if (is_over_memory_limit(program, options_) || in_context(source_.name, [&] { return platform_->load(program); }))
      return loaded;
  }
}

const Program& Model::program_overriding(const std::set<std::string>& names) const {
  const std::scoped_lock lock(variants_mutex_);
  if (const auto found = variants_.find(names); found != variants_.end()) return found->second;
  const Program& program = variants_.emplace(names, load(names, {}).model.program).first->second;
  for (const std::string& notice : program.notices) {
    if (options_.on_notice && std::ranges::count(program_.notices, notice) == 0) options_.on_notice(notice);
  }
  return program;
}

bool Model::uses_prediction_head() const {
  return decoder_ && decoder_->has_prediction_head && options_.draft == "auto" && options_.memory_limit == 0;
}

std::optional<ModelGraph> Model::find_graph(std::string_view name) const {
  const auto found = std::ranges::find(program_.companions, name, &NamedPlan::name);
  return found != program_.companions.end() ? std::optional(ModelGraph{&program_, &found->plan}) : std::nullopt;
}

ModelGraph Model::backbone() const {
  const Program& program = program_overriding({ImportSettings::kWithoutHead});
  return {&program, &program.plan};
}

int64_t Model::chunk() const {
  if (options_.chunk != 0) return options_.chunk;
  if (options_.memory == MemoryMode::low) return kLowMemoryChunk;
  if (gpu() == nullptr || gpu()->target().device.capability == 0) return kUsualChunk;
  const uint64_t rows = kChunkRowsPerUnit * gpu()->target().device.compute_units;
  return std::clamp(static_cast<int64_t>(std::bit_floor(rows)), kUsualChunk, kLargestUsualChunk);
}

int64_t Model::kv_room() const {
  int64_t page_on_device = 0;
  for (const KvLayout& kind : cache_layout_->kinds) page_on_device += kind.is_on_device ? kind.page_bytes() : 0;
  if (page_on_device == 0) return INT64_MAX;
  // The other half is for the arena, and for the pools to grow in.
  return platform_->room_for_weights() / 2 / page_on_device *
         (cache_layout_->page_bytes() + cache_layout_->state_bytes());
}

void Model::check_length(int64_t length) const {
  if (length <= context()) return;
  const bool can_grow = !decoder_.value().has_position_table || context() < decoder_.value().context;
  fail("{} tokens do not fit in the context of {}. Shorten the text{}.", length, context(),
       can_grow ? ", or raise --context" : "");
}

int64_t Model::sequences_run_together(int64_t batch, int64_t length) const {
  return std::min(batch, std::clamp<int64_t>(chunk() / std::max<int64_t>(length, 1), 1, kMostSequencesTogether));
}

}  // namespace nybble::runtime
