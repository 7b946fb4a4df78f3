#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/model.h"
#include "tools/image_preparation.h"

namespace nybble::cli {

// The command line, parsed. Each command reads the fields that it has options for.
struct Request {
  std::string model;
  Options options;
  bool json = false;

  std::vector<std::string> inputs;
  ImageSettings images;
  runtime::ShapesByName shapes;

  std::string output;
  std::string labels;
  int64_t runs = 0;
  bool profile = false;
};

struct LoadedModel {
  std::shared_ptr<const runtime::Model> model;
  double load_ms = 0;
};

// Shows downloads and notices on stderr.
LoadedModel load_model(const Request& request);
std::vector<NamedTensor> load_given_inputs(const Request& request, const runtime::Model& model);

void run(const Request& request);
void bench(const Request& request);
void inspect(const Request& request);
void devices(const Request& request);

}  // namespace nybble::cli
