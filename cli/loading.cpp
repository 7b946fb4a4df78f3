#include <cstdio>

#include "commands.h"
#include "terminal.h"
#include "tools/inputs.h"
#include "tools/timing.h"

namespace nybble::cli {

ModelSource open_source(const Request& request, bool needs_weights) {
  runtime::check_options(request.options);
  return open_model_source(request.model,
                           {.bare_hub_names = true, .progress = download_reporter(), .needs_weights = needs_weights});
}

std::shared_ptr<const runtime::Model> compile_model(const Request& request, ModelSource source) {
  constexpr size_t kMostNotices = 5;
  Options options = request.options;
  options.on_tuning = report_tuning;
  auto model = std::make_shared<const runtime::Model>(std::move(source), options);
  const std::vector<std::string>& notices = model->program().notices;
  for (size_t i = 0; i < std::min(notices.size(), kMostNotices); ++i)
    fmt::print(stderr, "nybble: note: {}\n", notices[i]);
  if (notices.size() > kMostNotices) {
    fmt::print(stderr, "nybble: note: {} more like these; `nybble inspect` lists every step.\n",
               notices.size() - kMostNotices);
  }
  return model;
}

LoadedModel load_model(const Request& request) {
  const Clock::time_point start = Clock::now();
  return {compile_model(request, open_source(request)), milliseconds_since(start)};
}

Blob map_input(const std::string& path) { return map_file(path == "-" ? "/dev/stdin" : path); }

std::vector<NamedTensor> load_given_inputs(const Request& request, const runtime::Model& model) {
  std::vector<TensorInfo> inputs = model.inputs();
  inputs.insert(inputs.end(), model.optional_inputs().begin(), model.optional_inputs().end());
  ImageSettings images = request.images;
  images.open_config = model.source().open_config;
  return load_inputs(request.inputs, inputs, images);
}

}  // namespace nybble::cli
