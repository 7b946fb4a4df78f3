#include "nybble/model.h"

#include <algorithm>

#include "api/metadata.h"
#include "base/error.h"
#include "calibrate/loading.h"
#include "hub/model_name.h"
#include "runtime/session.h"

namespace nybble {

std::string_view version() { return NYBBLE_VERSION; }

const Tensor& Outputs::operator[](std::string_view name) const {
  const auto found = std::ranges::find(tensors_, name, &NamedTensor::name);
  if (found == tensors_.end()) fail("there is no output '{}'. Model::outputs lists them.", printable(name));
  return found->tensor;
}

const Tensor& Outputs::operator[](size_t index) const {
  if (index >= size()) fail("there is no output {}: the model has {}. Model::outputs lists them.", index, size());
  return tensors_[index].tensor;
}

Session::Session(std::unique_ptr<runtime::Session> session) : session_(std::move(session)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

Outputs Session::run(const std::vector<NamedTensor>& inputs) { return Outputs(session_->run(inputs)); }

void Session::run(const std::vector<NamedTensor>& inputs, const std::vector<NamedTensor>& outputs) {
  session_->run(inputs, outputs);
}

Session Session::clone() const { return Session(session_->clone()); }
bool Session::cancel() { return session_->cancel(); }

Model::Model(std::shared_ptr<const runtime::Model> model) : model_(std::move(model)) { model_->admit_some_input(); }

Model Model::load(const std::string& model, const Options& options) {
  runtime::check_options(options);
  return Model(calibration::load_model(open_model_source(model, {.keeps_settings = true}), options));
}

Model Model::load(std::span<const std::byte> bytes, const Options& options, CompanionFiles companions) {
  Options for_memory = options;
  for_memory.cache = options.cache.value_or(CacheMode::off);
  runtime::check_options(for_memory);
  FileOpener opener = [companions = std::move(companions)](const std::string& path) -> std::optional<Blob> {
    const auto content = companions ? companions(path) : std::nullopt;
    return content ? std::optional(Blob{path, *content}) : std::nullopt;
  };
  return Model(
      calibration::load_model(model_source_from_memory({"the model in memory", bytes}, std::move(opener)), for_memory));
}

Session Model::session(const SessionOptions& options) const {
  return Session(std::make_unique<runtime::Session>(model_, options.threads));
}

const std::vector<TensorInfo>& Model::inputs() const { return model_->inputs(); }
const std::vector<TensorInfo>& Model::optional_inputs() const { return model_->optional_inputs(); }
const std::vector<TensorInfo>& Model::outputs() const { return model_->outputs(); }

Metadata Model::metadata() const {
  const ModelSource& source = model_->source();
  return source.kind == ModelSource::Kind::onnx ? read_onnx_metadata(source.description().text()) : Metadata();
}

int64_t Model::weight_bytes() const { return model_->program().weight_bytes; }

int64_t Model::peak_bytes(const std::map<std::string, Shape>& input_shapes) const {
  return model_->forecast(input_shapes).peak_bytes;
}

const std::vector<std::string>& Model::notices() const { return model_->program().notices; }

}  // namespace nybble
