#include <atomic>
#include <cstdio>

#include "calibrate/loading.h"
#include "commands.h"
#include "hub/model_name.h"
#include "measure/timing.h"
#include "tasks/inputs.h"
#include "tasks/text_lines.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

void show_notice(const std::string& notice) {
  constexpr int kMostNotices = 5;
  static std::atomic<int> count = 0;
  const int earlier = count++;
  if (earlier < kMostNotices) print_note(notice);
  if (earlier == kMostNotices) print_note("there are more like these; `nybble inspect` lists every step.");
}

}  // namespace

ModelSource open_source(const Request& request, bool needs_weights, bool keeps_settings) {
  runtime::check_options(request.options);
  ModelSource source = open_model_source(request.model, {.bare_hub_names = true,
                                                         .progress = download_reporter(),
                                                         .on_wait = print_note,
                                                         .needs_weights = needs_weights,
                                                         .keeps_settings = keeps_settings});
  check_against_output(source);
  return source;
}

std::shared_ptr<const runtime::Model> compile_model(const Request& request, ModelSource source) {
  Options options = request.options;
  options.on_tuning = report_tuning;
  options.on_notice = show_notice;
  // The model keeps its options, and may pack again for an optional input.
  auto bar = std::make_shared<WorkBar>("loaded");
  options.on_packing = [loading = std::weak_ptr(bar), start = Clock::now()](int64_t done, int64_t total) {
    constexpr double kMsBeforeBar = 1000;
    if (const auto shown = loading.lock(); shown && milliseconds_since(start) > kMsBeforeBar)
      shown->show(static_cast<double>(done) / static_cast<double>(total));
  };
  options.on_calibrating = [calibrated = std::shared_ptr<WorkBar>()](int64_t done, int64_t total) mutable {
    if (!calibrated) calibrated = std::make_shared<WorkBar>("calibrated");
    calibrated->show(static_cast<double>(done) / static_cast<double>(total));
    if (done == total) calibrated.reset();
  };
  auto model = calibration::load_model(std::move(source), options, request.images);
  bar.reset();
  for (const std::string& notice : model->program().notices) show_notice(notice);
  return model;
}

LoadedModel load_model(const Request& request) {
  const Clock::time_point start = Clock::now();
  return {compile_model(request, open_source(request)), milliseconds_since(start)};
}

std::vector<std::string> load_lines(const Request& request) {
  return request.prompt ? std::vector{*request.prompt} : read_lines(map_file(request.file));
}

std::vector<NamedTensor> load_given_inputs(const Request& request, const runtime::Model& model) {
  std::vector<TensorInfo> inputs = model.inputs();
  inputs.insert(inputs.end(), model.optional_inputs().begin(), model.optional_inputs().end());
  return load_inputs(request.inputs, inputs, image_settings_for(model.source(), request.images));
}

}  // namespace nybble::cli
