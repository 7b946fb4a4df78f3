// The C interface's models and sessions.
#include "api/c/handles.h"

struct nybble_session {  // NOLINT(readability-identifier-naming)
  nybble::Session session;
};

namespace nybble::c_api {
namespace {

Model with_notices_logged(Model model, const Options& options) {
  for (const std::string& notice : model.notices()) {
    if (options.on_notice) options.on_notice(notice);
  }
  return model;
}

std::vector<NamedTensor> named_tensors(const nybble_tensor* tensors, size_t count, std::string_view role) {
  std::vector<NamedTensor> result;
  result.reserve(count);
  for (const nybble_tensor& tensor : list_of(tensors, count, role)) {
    const Tensor view = borrowed(&tensor, required(tensor.name, "a tensor's name"));
    result.push_back({tensor.name, view});
  }
  return result;
}

std::vector<std::pair<std::string, std::string>> pairs_of(const Metadata& metadata) {
  std::vector<std::pair<std::string, std::string>> pairs = {
      {"producer", metadata.producer},
      {"domain", metadata.domain},
      {"description", metadata.description},
      {"graph_name", metadata.graph_name},
      {"graph_description", metadata.graph_description},
      {"version", metadata.version ? std::to_string(*metadata.version) : ""}};
  std::erase_if(pairs, [](const auto& pair) { return pair.second.empty(); });
  for (const auto& [key, value] : metadata.properties) pairs.emplace_back("property." + key, value);
  return pairs;
}

}  // namespace

NYBBLE_BEGIN_C_FUNCTIONS

nybble_status nybble_model_load(const char* source, const nybble_options* options, nybble_model** model) {
  return create(model, [&] {
    const Options& of_model = or_default(options).model;
    return with_notices_logged(Model::load(required(source, "source"), of_model), of_model);
  });
}

nybble_status nybble_model_load_bytes(const void* bytes, size_t size, nybble_file_callback files, void* context,
                                      const nybble_options* options, nybble_model** model) {
  const auto open = [=](const std::string& path) -> std::optional<std::span<const std::byte>> {
    size_t length = 0;
    const void* const file = files != nullptr ? files(context, path.c_str(), &length) : nullptr;
    if (file == nullptr) return std::nullopt;
    return std::span(static_cast<const std::byte*>(file), length);
  };
  return create(model, [&] {
    const Options& of_model = or_default(options).model;
    const std::span file = list_of(static_cast<const std::byte*>(bytes), size, "bytes");
    return with_notices_logged(Model::load(file, of_model, open), of_model);
  });
}

void nybble_model_free(nybble_model* model) { delete model; }

const nybble_tensors* nybble_model_inputs(const nybble_model* model) {
  return model != nullptr ? &model->inputs : nullptr;
}

const nybble_tensors* nybble_model_optional_inputs(const nybble_model* model) {
  return model != nullptr ? &model->optional_inputs : nullptr;
}

const nybble_tensors* nybble_model_outputs(const nybble_model* model) {
  return model != nullptr ? &model->outputs : nullptr;
}

int64_t nybble_model_weight_bytes(const nybble_model* model) {
  return model != nullptr ? model->model.weight_bytes() : 0;
}

nybble_status nybble_model_metadata(const nybble_model* model, size_t index, const char** key, const char** value) {
  return guarded([&] {
    *required(key, "key") = *required(value, "value") = nullptr;
    const std::scoped_lock lock(required(model, "model")->mutex);
    if (!model->metadata) model->metadata = pairs_of(model->model.metadata());
    const auto& pairs = model->metadata.value();
    if (index >= pairs.size()) return;
    *key = pairs[index].first.c_str();
    *value = pairs[index].second.c_str();
  });
}

nybble_status nybble_model_peak_bytes(const nybble_model* model, const nybble_tensor* inputs, size_t count,
                                      int64_t* bytes) {
  return guarded([&] {
    std::map<std::string, Shape> shapes;
    for (const nybble_tensor& input : list_of(inputs, count, "inputs"))
      shapes[required(input.name, "a tensor's name")] = shape_of(input);
    *required(bytes, "bytes") = required(model, "model")->model.peak_bytes(shapes);
  });
}

nybble_status nybble_quantize(const char* source, const char* output, const nybble_options* options) {
  return guarded([&] {
    const Options& of_model = or_default(options).model;
    const QuantizeResult result = quantize_or_calibrate(required(source, "source"), required(output, "output"),
                                                        of_model, or_default(options).calibration, {});
    for (const std::string& notice : result.notices) {
      if (of_model.on_notice) of_model.on_notice(notice);
    }
  });
}

nybble_status nybble_session_create(const nybble_model* model, const nybble_options* options,
                                    nybble_session** session) {
  return create(session, [&] { return required(model, "model")->model.session({or_default(options).model.threads}); });
}

void nybble_session_free(nybble_session* session) { delete session; }

nybble_status nybble_session_run(nybble_session* session, const nybble_tensor* inputs, size_t count,
                                 nybble_tensors** outputs) {
  return create(outputs, [&] {
    const Outputs results = required(session, "session")->session.run(named_tensors(inputs, count, "inputs"));
    return std::vector(results.begin(), results.end());
  });
}

nybble_status nybble_session_run_into(nybble_session* session, const nybble_tensor* inputs, size_t input_count,
                                      const nybble_tensor* outputs, size_t output_count) {
  return guarded([&] {
    required(session, "session")
        ->session.run(named_tensors(inputs, input_count, "inputs"), named_tensors(outputs, output_count, "outputs"));
  });
}

int nybble_session_cancel(nybble_session* session) { return session != nullptr && session->session.cancel() ? 1 : 0; }

NYBBLE_END_C_FUNCTIONS
}  // namespace nybble::c_api
