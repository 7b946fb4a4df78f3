#include <algorithm>

#include "bindings.h"
#include "calls.h"
#include "formats/model_source.h"
#include "hub/model_name.h"
#include "nybble/model.h"
#include "nybble/quantize.h"
#include "runtime/backends.h"

namespace nybble::python {
namespace {

Options load_options(const Settings& settings, bool is_quiet) {
  auto options = parsed<Options>(settings);
  if (!is_quiet) options.on_notice = queue_notice;
  return options;
}

Model loaded(const Options& options, FunctionRef<Model()> load) {
  return without_gil([&] {
    Model model = load();
    if (options.on_notice) std::ranges::for_each(model.notices(), options.on_notice);
    return model;
  });
}

Model load_path(const nb::bytes& path, const Settings& settings, bool is_quiet) {
  const Options options = load_options(settings, is_quiet);
  const std::string source = string_of(path);
  return loaded(options, [&] { return Model::load(source, options); });
}

Model load_bytes(const Tensor& bytes, const std::map<std::string, Tensor>& files, const Settings& settings,
                 bool is_quiet) {
  const Options options = load_options(settings, is_quiet);
  const auto span_of = [](const Tensor& tensor) { return std::span(tensor.data(), tensor.byte_size()); };
  // The model keeps this function, and so keeps all the bytes alive.
  const Model::CompanionFiles companions = [span_of, files, kept = bytes](const std::string& path) {
    const auto found = files.find(path);
    return found != files.end() ? std::optional(span_of(found->second)) : std::nullopt;
  };
  return loaded(options, [&] { return Model::load(span_of(bytes), options, companions); });
}

nb::list ports_of(const std::vector<TensorInfo>& ports) {
  nb::list list;
  for (const TensorInfo& port : ports) {
    nb::list dimension_names;
    for (const std::string& name : port.dimension_names) dimension_names.append(text_of(name));
    list.append(nb::make_tuple(text_of(port.name), name_of(port.dtype), port.shape, dimension_names));
  }
  return list;
}

nb::tuple metadata_of(const Model& model) {
  const Metadata metadata = model.metadata();
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[text_of(key)] = text_of(value);
  return nb::make_tuple(text_of(metadata.producer), text_of(metadata.graph_name), text_of(metadata.domain),
                        text_of(metadata.description), text_of(metadata.graph_description),
                        metadata.version.value_or(INT64_MAX), properties);
}

std::vector<NamedTensor> named(const std::map<std::string, Tensor>& tensors) {
  std::vector<NamedTensor> list;
  list.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) list.push_back({name, tensor});
  return list;
}

std::vector<Tensor> run(Session& session, const std::map<std::string, Tensor>& inputs, const StopFlag* stop) {
  const Outputs outputs = without_gil([&] { return session.run(named(inputs)); }, stop);
  std::vector<Tensor> tensors;
  tensors.reserve(outputs.size());
  for (const NamedTensor& output : outputs) tensors.push_back(output.tensor);
  return tensors;
}

void run_into(Session& session, const std::map<std::string, Tensor>& inputs,
              const std::map<std::string, Target>& outputs, const StopFlag* stop) {
  std::vector<NamedTensor> targets;
  targets.reserve(outputs.size());
  for (const auto& [name, target] : outputs) targets.push_back({name, target.tensor});
  call_without_gil([&] { session.run(named(inputs), targets); }, stop);
}

// In the order that the backend "auto" prefers them.
std::vector<std::string> backends_with_gpus() {
  const auto is_real_gpu = [](const gpu::DeviceInfo& device) { return !device.is_cpu && !device.is_emulated; };
  std::vector<std::string> names;
  for (const runtime::BackendStatus& status : without_gil(runtime::backend_statuses)) {
    if (std::ranges::any_of(status.devices, is_real_gpu)) names.push_back(status.name);
  }
  return names;
}

nb::tuple quantize_file(const nb::bytes& model, const nb::bytes& output, const Settings& settings,
                        const std::optional<nb::callable>& progress) {
  const std::string source = string_of(model);
  const std::string path = string_of(output);
  Options options;
  Calibration calibration;
  apply_settings(settings, options, calibration);
  const auto report = [&](int64_t done, int64_t total) {
    if (!progress) return;
    const nb::gil_scoped_acquire gil;
    (*progress)(done, total);
  };
  const QuantizeResult result =
      without_gil([&] { return quantize_or_calibrate(source, path, options, calibration, report); });
  return nb::make_tuple(result.weight_bytes, result.file_bytes, result.files, result.notices, result.kl_divergence,
                        result.output_error);
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def("run", run, nb::arg("inputs"), nb::arg("stop").none())
      .def("run_into", run_into, nb::arg("inputs"), nb::arg("outputs"), nb::arg("stop").none());

  nb::class_<Model>(module, "Model")
      .def_static("load_path", load_path)
      .def_static("load_bytes", load_bytes)
      .def("session", [](const Model& model) { return without_gil([&] { return model.session(); }); })
      .def("inputs", [](const Model& model) { return ports_of(model.inputs()); })
      .def("optional_inputs", [](const Model& model) { return ports_of(model.optional_inputs()); })
      .def("outputs", [](const Model& model) { return ports_of(model.outputs()); })
      .def("metadata", metadata_of)
      .def("weight_bytes", &Model::weight_bytes)
      .def("peak_bytes", [](const Model& model, const std::map<std::string, Shape>& shapes) {
        return without_gil([&] { return model.peak_bytes(shapes); });
      });

  module.def("is_bare_hub_name", [](const nb::bytes& spec) { return is_bare_hub_name(string_of(spec)); });
  module.def("backends_with_gpus", backends_with_gpus);
  module.def("quantize", quantize_file, nb::arg("model"), nb::arg("output"), nb::arg("settings"),
             nb::arg("progress").none());
}

}  // namespace nybble::python
