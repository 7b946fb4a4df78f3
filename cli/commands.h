#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "measure/language_benchmark.h"
#include "media/image_preparation.h"
#include "nybble/embeddings.h"
#include "nybble/generation.h"
#include "nybble/labels.h"
#include "nybble/quantize.h"
#include "nybble/server_options.h"
#include "nybble/speech.h"
#include "runtime/model.h"

namespace nybble::cli {

// The command line, parsed. Each command reads the fields that it has options for.
struct Request {
  std::string model;
  Options options;
  bool json = false;

  std::vector<std::string> inputs;
  ImageOptions images;
  runtime::ShapesByName shapes;

  std::string output;
  std::string labels;
  int64_t runs = 0;
  bool profile = false;
  LanguageWorkload workload;

  std::optional<std::string> prompt;
  std::string file;
  GenerateOptions generation;
  EmbedOptions embedding;
  ClassifyOptions classifying;
  TranscribeOptions transcribing;
  std::string format = "text";
  bool no_special = false;

  std::optional<std::string> system;
  std::string messages;
  std::string tools;
  std::string template_variables;
  std::string tool_choice;
  std::optional<int64_t> image_tokens;

  std::vector<std::string> models;
  ServerOptions serving;

  Calibration calibration;

  std::string baseline;
  Options baseline_options = {.precision = Precision::high};

  bool clears_cache = false;

  bool checks_devices = false;
  bool checks_all = false;
  std::string checked_backend;
};

struct LoadedModel {
  std::shared_ptr<const runtime::Model> model;
  double load_ms = 0;
};

// These show downloads and notices on stderr. The last is the first two together.
ModelSource open_source(const Request& request, bool needs_weights = true, bool keeps_settings = false);
std::shared_ptr<const runtime::Model> compile_model(const Request& request, ModelSource source);
LoadedModel load_model(const Request& request);

// The prompt, or else the file's lines.
std::vector<std::string> load_lines(const Request& request);
// As JSON.
std::string load_messages(const Request& request);
TemplateOptions load_template_options(const Request& request);
std::vector<NamedTensor> load_given_inputs(const Request& request, const runtime::Model& model);

void run(const Request& request);
void generate(const Request& request);
void chat(const Request& request);
void embed(const Request& request);
void classify(const Request& request);
void transcribe(const Request& request);
void rerank(const Request& request);
void serve(const Request& request);
void tokenize(const Request& request);
void quantize_model(const Request& request);
void compare(const Request& request);
void bench(const Request& request);
void inspect(const Request& request);
void compile(const Request& request);
void cache(const Request& request);
void devices(const Request& request);
void check_devices(const Request& request);

}  // namespace nybble::cli
