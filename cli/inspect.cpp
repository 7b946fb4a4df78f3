#include "base/error.h"
#include "base/shape.h"
#include "calibrate/calibrate.h"
#include "commands.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

// What the command and its libraries keep resident on Debian 12. A reading would differ from one run to the next.
constexpr int64_t kCommandBytes = int64_t{13} << 20;

// A size is a number, a name, or null where it has neither.
JsonObject ports_json(const std::vector<TensorInfo>& ports) {
  JsonObject list = JsonObject::array();
  for (const TensorInfo& port : ports) {
    JsonObject shape = JsonObject::array();
    for (size_t axis = 0; axis < port.shape.size(); ++axis) {
      const std::string& name = port.dimension_names[axis];
      if (port.shape[axis] >= 0) {
        shape.push_back(port.shape[axis]);
      } else {
        shape.push_back(name.empty() ? JsonObject() : JsonObject(name));
      }
    }
    list.push_back({{"name", port.name}, {"dtype", name_of(port.dtype)}, {"shape", shape}});
  }
  return list;
}

void print_ports(std::string_view title, const std::vector<PlanPort>& ports, const std::vector<Shape>& bound_shapes) {
  std::vector<std::vector<std::string>> rows;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Type& type = ports[i].use.type;
    const bool shows_sizes = i < bound_shapes.size() && !constant_values(type.shape);
    rows.push_back({ports[i].name, std::string(name_of(type.dtype)), dims_text(type.shape),
                    shows_sizes ? "here " + shape_text(bound_shapes[i]) : ""});
  }
  fmt::print("{}\n", title);
  print_table("llll", rows);
}

void print_steps(const std::vector<StepReport>& steps) {
  std::vector<std::vector<std::string>> rows = {{"kernel", "backend", "weights", "operation", "output", "name"}};
  for (const StepReport& step : steps) {
    rows.push_back(
        {step.kernel, step.backend, step.weights ? step.weights->text() : "", step.op, step.output_shape, step.name});
  }
  fmt::print("Steps\n");
  print_table("llllll", rows);
}

void print_memory(const runtime::Model& model, const runtime::Forecast& forecast) {
  std::vector<std::vector<std::string>> rows = {
      {"weights", bytes_text(model.program().weight_bytes), "as they would be stored"},
      {"arena", bytes_text(forecast.first_segment.all_arena_bytes()), "for each session"}};
  std::string counted = "packed weights, one arena, inputs and outputs";
  if (model.decoder()) {
    rows.push_back({"KV cache", bytes_text(model.kv_bytes(model.context())),
                    fmt::format("for a full context of {} tokens; it grows with use", model.context())});
    counted = "packed weights, one arena, one full KV cache, inputs and outputs";
  }
  if (const int64_t copies = forecast.peak_bytes - forecast.needed_bytes; copies > 0) {
    rows.push_back({"copies", bytes_text(copies),
                    model.gpu() != nullptr ? "dequantised or transformed; --memory low has none"
                                           : "dequantised, for --memory high"});
    counted.insert(0, "copies, ");
  }
  rows.push_back({"peak", bytes_text(forecast.peak_bytes),
                  forecast.is_lower_bound ? "at least: later sizes depend on the data" : counted});
  rows.push_back({"process", bytes_text(kCommandBytes + forecast.peak_bytes), "with the nybble command itself"});
  fmt::print("Memory\n");
  print_table("lrl", rows);
}

}  // namespace

void inspect(const Request& request) {
  // Calibration that nobody asked for would take minutes, and change no layer's format.
  Request quick = request;
  if (quick.options.calibrate.empty()) quick.options.calibrate = calibration::kNoData;
  const std::shared_ptr<const runtime::Model> model = load_model(quick).model;
  model->admit(request.shapes);
  const runtime::Forecast forecast = model->forecast(request.shapes);
  const std::vector<StepReport> steps = report_steps(*model, forecast);
  const Program& program = model->program();

  if (request.json) {
    JsonObject result = {{"inputs", ports_json(model->inputs())},
                         {"optional_inputs", ports_json(model->optional_inputs())},
                         {"outputs", ports_json(model->outputs())},
                         {"shapes", JsonObject::object()},
                         {"weight_bytes", program.weight_bytes},
                         {"arena_bytes", forecast.first_segment.all_arena_bytes()},
                         {"copy_bytes", forecast.peak_bytes - forecast.needed_bytes},
                         {"tuning", to_json(model->platform().tuning())},
                         {"peak_bytes", forecast.peak_bytes},
                         {"process_bytes", kCommandBytes + forecast.peak_bytes},
                         {"peak_is_lower_bound", forecast.is_lower_bound},
                         {"cache_hit", model->cache_outcome().is_hit},
                         {"steps", JsonObject::array()}};
    if (model->gpu() != nullptr) {
      result["device"] = to_json(*model->gpu());
      const std::vector<Stage>& stages = forecast.first_segment.device.stages;
      size_t transfers = 0;
      for (const Stage& stage : stages) transfers += stage.uploads.size() + stage.downloads.size();
      result["device"].update({{"synchronisations", stages.size()}, {"transfers", transfers}});
    }
    if (model->decoder()) {
      result["context"] = model->context();
      result["kv_bytes"] = model->kv_bytes(model->context());
    }
    for (size_t i = 0; i < model->inputs().size(); ++i)
      result["shapes"][model->inputs()[i].name] = forecast.input_shapes[i];
    for (const StepReport& step : steps) result["steps"].push_back(to_json(step));
    return print_json(result);
  }

  print_ports("Inputs", model->ports().inputs, forecast.input_shapes);
  if (!model->optional_inputs().empty())
    fmt::print("  and {} with defaults, which --json lists\n", model->optional_inputs().size());
  // A language model's plan is for one chunk, whose output is not the caller's.
  print_ports("Outputs", model->ports().outputs,
              model->decoder() ? std::vector<Shape>() : forecast.first_segment.output_shapes);
  print_steps(steps);
  print_memory(*model, forecast);
}

}  // namespace nybble::cli
