#include <chrono>
#include <cstdio>

#include "commands.h"
#include "terminal.h"
#include "tools/inputs.h"

namespace nybble::cli {

LoadedModel load_model(const Request& request) {
  constexpr size_t kMostNotices = 5;
  runtime::check_options(request.options);
  const auto start = std::chrono::steady_clock::now();
  auto model = std::make_shared<const runtime::Model>(open_model_source(request.model, {true, download_reporter()}),
                                                      request.options);
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;

  const std::vector<std::string>& notices = model->program().notices;
  for (size_t i = 0; i < std::min(notices.size(), kMostNotices); ++i)
    fmt::print(stderr, "nybble: note: {}\n", notices[i]);
  if (notices.size() > kMostNotices) {
    fmt::print(stderr, "nybble: note: {} more like these; `nybble inspect` lists every step.\n",
               notices.size() - kMostNotices);
  }
  return {std::move(model), elapsed.count()};
}

std::vector<NamedTensor> load_given_inputs(const Request& request, const runtime::Model& model) {
  std::vector<TensorInfo> inputs = model.inputs();
  inputs.insert(inputs.end(), model.optional_inputs().begin(), model.optional_inputs().end());
  ImageSettings images = request.images;
  images.open_config = model.source().open_config;
  return load_inputs(request.inputs, inputs, images);
}

}  // namespace nybble::cli
