// What lies behind the C interface's handles, and how its arguments and errors cross.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <tuple>

#include "api/front_ends.h"
#include "base/error.h"
#include "base/fork_safe_mutex.h"
#include "base/function_ref.h"
#include "nybble/c_api.h"
#include "nybble/nybble.h"

// GCC does not carry a C function's visibility over to a definition inside a namespace.
#define NYBBLE_BEGIN_C_FUNCTIONS _Pragma("GCC visibility push(default)") extern "C" {
#define NYBBLE_END_C_FUNCTIONS \
  }                            \
  _Pragma("GCC visibility pop")

namespace nybble::c_api {

// A task reads more of a model's files, so it is made when it is first needed, and kept until its options change.
template <class Task, class... Options>
class KeptTask {
 public:
  Task with(const Model& model, const Options&... options) const {
    const std::scoped_lock lock(mutex_);
    if (!task_ || options_ != std::tie(options...)) task_ = Task(model, options...);
    options_ = std::tie(options...);
    return task_.value();
  }

 private:
  mutable ForkSafeMutex mutex_;
  mutable std::optional<Task> task_;
  mutable std::tuple<Options...> options_;
};

}  // namespace nybble::c_api

// NOLINTBEGIN(readability-identifier-naming)
struct nybble_options {
  nybble::Options model;
  nybble::GenerateOptions generation;
  nybble::TemplateOptions chat;
  nybble::EmbedOptions embedding;
  nybble::Calibration calibration;
  nybble::ServerOptions serving;
  nybble::ClassifyOptions classifying;
  nybble::ImageOptions images;
  nybble::TranscribeOptions transcribing;
};

// `views` point into the other members.
struct nybble_tensors {
  explicit nybble_tensors(std::vector<nybble::NamedTensor> tensors);
  explicit nybble_tensors(const std::vector<nybble::TensorInfo>& ports);

  std::vector<nybble::NamedTensor> owned;
  std::vector<nybble_tensor> views;
};

struct nybble_model {
  explicit nybble_model(nybble::Model loaded)
      : model(std::move(loaded)),
        inputs(model.inputs()),
        optional_inputs(model.optional_inputs()),
        outputs(model.outputs()) {}

  nybble::Model model;
  nybble_tensors inputs;
  nybble_tensors optional_inputs;
  nybble_tensors outputs;

  nybble::c_api::KeptTask<nybble::LanguageModel> language_model;
  nybble::c_api::KeptTask<nybble::Embedder, nybble::EmbedOptions> embedder;
  nybble::c_api::KeptTask<nybble::Reranker> reranker;
  nybble::c_api::KeptTask<nybble::TextClassifier, nybble::ClassifyOptions> text_classifier;
  nybble::c_api::KeptTask<nybble::ImageClassifier, nybble::ClassifyOptions, nybble::ImageOptions> image_classifier;
  nybble::c_api::KeptTask<nybble::ImageEmbedder, nybble::EmbedOptions, nybble::ImageOptions> image_embedder;
  nybble::c_api::KeptTask<nybble::Preprocessor, nybble::ImageOptions, std::string> preprocessor;
  nybble::c_api::KeptTask<nybble::SpeechModel> speech_model;
  mutable nybble::ForkSafeMutex mutex;
  mutable std::optional<std::vector<std::pair<std::string, std::string>>> metadata;
};
// NOLINTEND(readability-identifier-naming)

namespace nybble::c_api {

// Turns whatever `work` throws into a status and the thread's last error.
nybble_status guarded(FunctionRef<void()> work) noexcept;

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("{} is NULL. Give one.", name);
  return pointer;
}

// Sets `*handle` to a new one that holds what `make` gives, or else to null.
template <class Handle, class Make>
nybble_status create(Handle** handle, const Make& make) noexcept {
  return guarded([&] {
    *required(handle, "the place for the result") = nullptr;
    *handle = new Handle{make()};  // NOLINT(*-unhandled-exception-at-new): `guarded` handles it.
  });
}

template <class T>
std::span<const T> list_of(const T* items, size_t count, std::string_view name) {
  return count == 0 ? std::span<const T>() : std::span(required(items, name), count);
}

inline std::vector<std::string> texts_of(const char* const* texts, size_t count, std::string_view name) {
  std::vector<std::string> all;
  all.reserve(count);
  for (const char* const text : list_of(texts, count, name)) all.emplace_back(required(text, "a text"));
  return all;
}

const nybble_options& or_default(const nybble_options* options);

std::vector<ImageInput> image_inputs(const nybble_image* images, size_t count);

Shape shape_of(const nybble_tensor& tensor);
Tensor borrowed(const nybble_tensor* tensor, std::string_view name);
std::optional<Tensor> borrowed_if_given(const nybble_tensor* tensor, std::string_view name);

}  // namespace nybble::c_api
