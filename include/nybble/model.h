#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/export.h"
#include "nybble/options.h"
#include "nybble/tensor.h"
#include "nybble/tensor_info.h"

namespace nybble {

namespace runtime {
class Model;
class Session;
}  // namespace runtime

/// The release, such as "0.1.0".
NYBBLE_API std::string_view version();

/// The results of a run, in the model's order. They belong to the caller, and outlive the session.
class NYBBLE_API Outputs {
 public:
  Outputs() = default;
  explicit Outputs(std::vector<NamedTensor> tensors) : tensors_(std::move(tensors)) {}

  /// Both throw an Error if there is no such output.
  const Tensor& operator[](std::string_view name) const;
  const Tensor& operator[](size_t index) const;

  size_t size() const { return tensors_.size(); }
  std::vector<NamedTensor>::const_iterator begin() const { return tensors_.begin(); }
  std::vector<NamedTensor>::const_iterator end() const { return tensors_.end(); }

 private:
  std::vector<NamedTensor> tensors_;
};

/// The working memory for running a Model, which it keeps alive. Use one for each thread; any number may run at once.
class NYBBLE_API Session {
 public:
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Borrows the inputs for the length of the call. Each must have the type that Model::inputs gives.
  Outputs run(const std::vector<NamedTensor>& inputs);

  /// Fills the caller's buffers, which must have the outputs' types and shapes and overlap nothing else. Outputs that
  /// are not listed are dropped. At input shapes that the session has seen lately, the CPU backend allocates nothing,
  /// unless Model::notices says that a step runs on the reference backend.
  void run(const std::vector<NamedTensor>& inputs, const std::vector<NamedTensor>& outputs);

  /// A session with the same model and options, and working memory of its own. Any thread may call this, even during a
  /// run.
  Session clone() const;

  /// Any thread may call this. It makes the run in progress throw Cancelled, unless that is about to end anyway; the
  /// caller's output buffers may then be partly written. Later runs are not affected. With no run in progress it does
  /// nothing, and returns false.
  bool cancel();

 private:
  friend class Model;
  explicit Session(std::unique_ptr<runtime::Session> session);

  std::unique_ptr<runtime::Session> session_;
};

struct SessionOptions {
  /// The most threads that the session's runs use; 0 means the model's Options::threads.
  int threads = 0;
};

/// What an ONNX file says about itself. Other kinds of model say nothing. Later releases add fields at the end.
struct Metadata {
  std::string producer;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::optional<int64_t> version;
  std::map<std::string, std::string> properties;
};

/// A compiled model with its weights. It never changes; copies share it, and are safe to use from any thread.
/// Every function reports failure by throwing an Error.
class NYBBLE_API Model {
 public:
  /// Gives the bytes of a file that lies beside a model, such as ONNX external data or config.json, by its relative
  /// path; nothing if there is no such file.
  using CompanionFiles = std::function<std::optional<std::span<const std::byte>>(const std::string& path)>;

  /// `model` is an ONNX, GGUF or .nyb file, a Hugging Face folder, or "hf:owner/name[@revision][:file]". Only that last
  /// goes online.
  static Model load(const std::string& model, const Options& options = {});

  /// Loads an ONNX, GGUF, .nyb or safetensors file from memory. Its bytes and its companions' are borrowed, and must
  /// stay valid and unchanged for as long as the model or one of its sessions exists. So must whatever `companions`
  /// refers to: the first run that gives an optional input calls it again.
  static Model load(std::span<const std::byte> bytes, const Options& options = {}, CompanionFiles companions = {});

  Session session(const SessionOptions& options = {}) const;

  /// Those that every run must give.
  const std::vector<TensorInfo>& inputs() const;
  /// Those that have a default. The first run that gives one compiles the model again with it as an input.
  const std::vector<TensorInfo>& optional_inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  Metadata metadata() const;

  /// The size of every weight and constant, quantised or not, with no padding.
  int64_t weight_bytes() const;

  /// The memory that the weights, one session and its inputs and outputs take at these input shapes. Sizes that are
  /// left open get typical values. It is a lower bound for a model whose sizes depend on its data.
  int64_t peak_bytes(const std::map<std::string, Shape>& input_shapes = {}) const;

  /// What a user should be told about the load, such as steps that moved to a slower backend.
  /// Options::on_notice is told of those that a GPU turns out not to run.
  const std::vector<std::string>& notices() const;

 private:
  friend class Decoder;
  friend class Embedder;
  friend class ImageClassifier;
  friend class ImageEmbedder;
  friend class LanguageModel;
  friend class Preprocessor;
  friend class Reranker;
  friend class Sequence;
  friend class SpeechModel;
  friend class TextClassifier;
  friend class Tokenizer;
  explicit Model(std::shared_ptr<const runtime::Model> model);

  std::shared_ptr<const runtime::Model> model_;
};

}  // namespace nybble
