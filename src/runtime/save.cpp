#include "runtime/save.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "base/error.h"
#include "compile/compile.h"
#include "compile/corrections.h"
#include "compile/inventory.h"
#include "compile/recipe.h"
#include "cpu/backend.h"
#include "formats/companion_files.h"
#include "formats/gguf.h"
#include "formats/onnx_skeleton.h"
#include "formats/saved_writer.h"
#include "import/import.h"
#include "quant/layer_weights.h"
#include "reference/fold.h"
#include "runtime/backends.h"
#include "runtime/importance.h"

namespace nybble::runtime {
namespace {

// Tensors up to this size are kept whether or not this release needs them. In an ONNX graph, they stay where they are.
constexpr size_t kSmallTensorBytes = 1024;

bool is_small_tensor(const Tensor& tensor) { return tensor.byte_size() <= kSmallTensorBytes; }

bool may_take_media(const Graph& graph) {
  return !graph.companions.empty() || std::ranges::any_of(graph.inputs, [&](const Port& input) {
    return graph.type(input.value).rank() >= 3 || input.name == "input_values";
  });
}

bool leaves_elements_out(const Rearrangement& step) {
  for (size_t axis = 0; axis < step.sizes.size(); ++axis) {
    const int64_t end = step.starts[axis] + (step.sizes[axis] - 1) * step.steps[axis];
    if (std::abs(step.steps[axis]) != 1 || std::min(step.starts[axis], end) > 0 ||
        std::max(step.starts[axis], end) < step.shape[axis] - 1) {
      return true;
    }
  }
  return false;
}

// Decides what the file holds of each tensor, from how a rewritten graph uses it.
class Saver {
 public:
  Saver(const ModelSource& source, const FinishedMatrices& finished, const Options& options,
        const QuantizeProgress& progress)
      : source_(source),
        finished_(finished),
        options_(options),
        progress_(progress),
        threads_(resolve_threads(options.threads)) {}

  QuantizeResult save(ImportedModel model, const Saving& saving) {
    contents_.check = saving.check;
    catalog_ = std::move(model.tensors);
    contents_.source_kind = source_.kind;
    contents_.files = read_companion_files(source_, may_take_media(model.graph));
    if (source_.kind == ModelSource::Kind::gguf && model.decoder && model.decoder->vision.exists()) add_projector();
    for (const auto& [path, file] : contents_.files) {
      if (path != kSavedOptionsFile) result_.files.push_back(path);
    }

    // As a load will, since that changes which constants there are.
    apply_corrections(model.graph, [this](const Weights& weights) {
      const FinishedMatrix* const finished = find_finished(weights);
      return finished != nullptr ? &finished->corrections : nullptr;
    });
    const Inventory inventory = take_inventory(model.graph, options_);
    result_.weight_bytes = inventory.constant_bytes;
    result_.notices = inventory.notices;
    for (const Inventory::Matrix& matrix : inventory.matrices) add_matrix(matrix);
    if (options_.bits != 0 && !has_asked_bits_) result_.notices.push_back(unused_bits_notice(options_.bits));
    if (source_.kind == ModelSource::Kind::onnx && !model.optional_inputs.empty()) keep_partly_used();
    add_description();
    list_tensors();
    result_.file_bytes = saved::write_model(saving.output, contents_);
    return std::move(result_);
  }

 private:
  // Its tensors are among the model's.
  void add_projector() {
    const auto metadata =
        std::make_shared<const std::string>(Gguf::parse(source_.open_config(kProjectorFile).value()).without_tensors());
    contents_.files[kProjectorFile] = {kProjectorFile, std::as_bytes(std::span(*metadata)), metadata};
  }

  void absorb_inputs(const SourceTensor& tensor) {
    for (const std::shared_ptr<SourceTensor>& input : tensor.inputs) {
      if (absorbed_.insert(input.get()).second) absorb_inputs(*input);
    }
  }

  // `factored` and `plain` are its bytes with row factors and without.
  void count(const Inventory::Matrix& matrix, int64_t factored, int64_t plain) {
    result_.weight_bytes += matrix.uses_with_factors * factored + matrix.uses_without * plain;
  }

  void add_matrix(const Inventory::Matrix& matrix) {
    const Weights& weights = matrix.weights;
    if (!weights.origin) {
      fail("{}: a layer's weights come from no tensor of the model, so they cannot be saved. Fold its constants first.",
           source_.name);
    }
    const WeightOrigin& origin = *weights.origin;
    const FinishedMatrix* const finished = find_finished(weights);
    WeightFormat format =
        matrix.quantization ? quantized_format(weights.format.shape, *matrix.quantization) : weights.format;
    if (finished != nullptr) format = finished->format;
    has_asked_bits_ = has_asked_bits_ || format.code.bits == options_.bits;
    if (finished == nullptr && !matrix.quantization && origin.part == nullptr) {
      origin.tensor->mark_read();
      const int64_t bytes = (format.is_coded() ? fetch(weights) : weights).stored_bytes();
      return count(matrix, bytes + format.shape.rows * int64_t{sizeof(float)}, bytes);
    }
    absorb_inputs(*origin.tensor);
    total_weights_ += format.shape.size();
    Corrections corrections = finished != nullptr ? finished->corrections : Corrections();
    if (const Corrections* earlier = saved_corrections(weights)) corrections = combined(*earlier, corrections);
    parts_[origin.tensor.get()].push_back({origin.arrangement, format,
                                           [this, &matrix](BatchSink sink) { produce(matrix, sink); },
                                           std::move(corrections)});
  }

  const FinishedMatrix* find_finished(const Weights& weights) const {
    const auto found = finished_.find(matrix_key(weights));
    return found != finished_.end() ? &found->second : nullptr;
  }

  void produce(const Inventory::Matrix& matrix, BatchSink sink) {
    const WeightShape& shape = matrix.weights.format.shape;
    int64_t bytes = 0;
    bool is_writing = false;
    const auto pass_on = [&](int64_t first_row, const Weights& batch) {
      is_writing = true;
      sink(first_row, batch);
      bytes = (first_row == 0 ? 0 : bytes) + batch.stored_bytes();
      if (progress_) progress_(done_weights_ + first_row * shape.depth() + batch.format.shape.size(), total_weights_);
      is_writing = false;
    };
    const SourceTensor& tensor = *matrix.weights.origin->tensor;
    try {
      if (const FinishedMatrix* finished = find_finished(matrix.weights)) {
        pass_on(0, finished->read());
      } else if (matrix.quantization) {
        quantize_in_batches(fetch(matrix.weights), *matrix.quantization, threads_, pass_on);
      } else {
        pass_on(0, fetch(matrix.weights));
      }
    } catch (const Error& error) {
      if (is_writing) throw;
      fail("{}: tensor '{}': {}", source_.name, tensor.name, error.what());
    }
    tensor.release_pages();
    done_weights_ += shape.size();
    count(matrix, bytes, bytes);
  }

  // The rest of such a tensor may be wanted once an optional input has another value.
  void keep_partly_used() {
    const auto is_partial = [](const saved::PartToSave& part) {
      return std::ranges::any_of(part.arrangement.steps(), leaves_elements_out);
    };
    for (const auto& [tensor, parts] : parts_) {
      if (std::ranges::all_of(parts, is_partial)) tensor->mark_read();
    }
  }

  void add_description() {
    if (source_.kind == ModelSource::Kind::hugging_face) return;
    const Blob file = source_.description();
    if (source_.kind == ModelSource::Kind::gguf) {
      description_ = Gguf::parse(file).without_tensors();
    } else {
      const auto takes = [this](const std::string& key, const Tensor& tensor) {
        // The importer does not visit a branch that is never taken.
        if (!catalog_.find(key)) catalog_.add(key, tensor);
        return is_listed(key, *catalog_.find(key));
      };
      description_ = in_context(source_.name, [&] { return onnx::write_skeleton(file, source_.open_beside, takes); });
    }
    contents_.description = Blob{.bytes = std::as_bytes(std::span(description_))};
  }

  bool is_listed(const std::string& name, SourceTensor& tensor) const {
    if (source_.kind != ModelSource::Kind::onnx || tensor.is_saved || parts_.contains(&tensor)) return true;
    return name != tensor.name || (!tensor.is_computed && !is_small_tensor(tensor.data.value()));
  }

  bool keeps_data(SourceTensor& tensor) const {
    if (!tensor.data || tensor.is_computed) return false;
    if (tensor.is_read) return true;
    if (parts_.contains(&tensor)) return false;
    // Only an ONNX graph can come to need a tensor that it does not read now, through an optional input.
    return is_small_tensor(*tensor.data) || (source_.kind == ModelSource::Kind::onnx && !absorbed_.contains(&tensor));
  }

  saved::TensorToSave describe(SourceTensor& tensor) const {
    saved::TensorToSave entry = {.dtype = tensor.dtype, .shape = tensor.shape};
    if (const auto parts = parts_.find(&tensor); parts != parts_.end()) {
      entry.parts = parts->second;
    } else if (!tensor.is_read) {
      for (const QuantizedPart& part : tensor.parts)
        entry.parts.push_back({part.arrangement, part.weights.format,
                               [&part](BatchSink sink) { sink(0, part.weights); }, part.corrections});
    }
    entry.is_computed = tensor.is_computed && tensor.is_read;
    if (tensor.is_read && !tensor.is_computed && !tensor.data) tensor.read();
    if (keeps_data(tensor)) {
      entry.data = tensor.data;
      entry.blocks = tensor.blocks;
    }
    return entry;
  }

  void list_tensors() {
    for (const auto& [name, tensor] : catalog_.entries()) {
      if (!is_listed(name, *tensor)) continue;
      if (name != tensor->name) contents_.aliases[name] = tensor->name;
      if (!contents_.tensors.contains(tensor->name)) contents_.tensors[tensor->name] = describe(*tensor);
    }
  }

  const ModelSource& source_;
  const FinishedMatrices& finished_;
  const Options& options_;
  const QuantizeProgress& progress_;
  int threads_;
  TensorCatalog catalog_;
  std::map<SourceTensor*, std::vector<saved::PartToSave>> parts_;
  std::set<const SourceTensor*> absorbed_;  // What quantised matrices were computed from.
  std::string description_;
  saved::Contents contents_;
  QuantizeResult result_;
  bool has_asked_bits_ = false;
  int64_t total_weights_ = 0;
  int64_t done_weights_ = 0;
};

}  // namespace

ImportedModel import_for_saving(const ModelSource& source, const Options& options, ImportSettings settings) {
  settings.folder = reference::fold_constant;
  settings.adapter = open_adapter(options.lora);
  ImportedModel model = import_model(source, settings);
  in_context(source.name, [&] {
    if (model.tensors.repeated_name())
      fail("it has two values named '{}'. Export the model again.", *model.tensors.repeated_name());
    weigh_channels(model, options);
    rewrite(model.graph, /*optimize=*/true, cpu::kAbilities);
  });
  return model;
}

QuantizeResult save_imported(const ModelSource& source, const ImportedModel& model, const Options& options,
                             const Saving& saving) {
  return Saver(source, saving.finished, options, saving.progress).save(model, saving);
}

}  // namespace nybble::runtime
