#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <map>
#include <new>

#include "commands.h"
#include "nybble/model.h"

namespace nybble::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

// An option that takes a number from `least` up, or a `word` that stands for `meaning`.
CLI::Option* add_number_or_word(CLI::App& command, const std::string& name, int& target, int least,
                                const std::string& word, int meaning, const std::string& help) {
  const auto parse = [=, &target](const std::string& text) {
    const std::optional<int> value = text == word ? meaning : parse_number<int>(text);
    if (!value || (*value < least && *value != meaning)) {
      throw CLI::ValidationError(name, fmt::format("'{}' is neither a number from {} up nor '{}'", text, least, word));
    }
    target = *value;
  };
  return command.add_option_function<std::string>(name, parse, help)->type_name("N|" + word);
}

// NAME=1x3x224x224; nothing after the = is a scalar.
void add_shape(runtime::ShapesByName& shapes, const std::string& text) {
  const auto refuse = [&] {
    throw CLI::ValidationError("--shape", fmt::format("'{}' is not like NAME=1x3x224x224", text));
  };
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) refuse();
  Shape shape;
  for (size_t first = equals + 1; equals + 1 < text.size() && first <= text.size();) {
    const size_t end = std::min(text.find_first_of("x,", first), text.size());
    shape.push_back(parse_number<int64_t>(std::string_view(text).substr(first, end - first)).value_or(-1));
    if (shape.back() < 0) refuse();
    first = end + 1;
  }
  shapes[text.substr(0, equals)] = shape;
}

// Options that take any number of values. One that comes before MODEL takes that too, as in `-i x.npy MODEL --json`.
class Lists {
 public:
  std::vector<std::string> shapes;

  CLI::Option* add(CLI::App& command, const std::string& name, std::vector<std::string>& list,
                   const std::string& help) {
    const auto append = [this, &command, &list](const std::vector<std::string>& values) {
      list.insert(list.end(), values.begin(), values.end());
      if (values.size() < 2) return;
      candidate_list_ = &list;
      candidate_ = std::ssize(list) - 1;
      command.get_option("MODEL")->required(false);
    };
    return command.add_option_function<std::vector<std::string>>(name, append, help)->trigger_on_parse();
  }

  // A MODEL that did not stand apart is the last value of the last option that was given several.
  void complete(Request& request) {
    if (request.model.empty() && candidate_list_ != nullptr) {
      request.model = (*candidate_list_)[candidate_];
      candidate_list_->erase(candidate_list_->begin() + candidate_);
    }
    for (const std::string& text : shapes) add_shape(request.shapes, text);
  }

 private:
  std::vector<std::string>* candidate_list_ = nullptr;
  ptrdiff_t candidate_ = 0;
};

void add_model_options(CLI::App& command, Request& request) {
  static const std::map<std::string, Precision> precisions = {
      {"normal", Precision::normal}, {"high", Precision::high}, {"low", Precision::low}};
  Options& options = request.options;
  command
      .add_option("MODEL", request.model, "An ONNX file, a Hugging Face folder, or [hf:]owner/name[@revision][:file]")
      ->required()
      ->type_name("");
  command.add_flag("--json", request.json, "Print one JSON object");

  const auto of_model = [](CLI::Option* option) { return option->group("Model options"); };
  of_model(command.add_option("--bits", options.bits, "Quantise convolution and linear weights at load"))
      ->check(CLI::IsMember(kCodeWidths))
      ->type_name("N");
  of_model(add_number_or_word(command, "--group", options.group, kSmallestGroup, "channel", Options::kPerChannel,
                              "Weights for each scale"));
  of_model(command.add_flag("--symmetric", options.symmetric, "Store no offsets"));
  of_model(
      command.add_flag("--uniform", options.uniform, "Give small and sensitive layers --bits too, instead of more"));
  of_model(command.add_flag("--requantize", options.requantize, "Apply --bits to weights that are already quantised"));
  of_model(command.add_option_function<std::string>(
               "--precision", [&options](const std::string& name) { options.precision = precisions.at(name); },
               "With high, quantised layers do not round their activations"))
      ->check(CLI::IsMember(precisions))
      ->type_name("");
  of_model(command.add_option("--backend", options.backend, "`nybble devices` lists those that are available"))
      ->check(CLI::IsMember({"cpu", "auto", "reference", "opencl", "cuda", "metal", "cuda-emulated", "metal-emulated"})
                  .description(""))
      ->type_name("NAME");
  of_model(command.add_flag("--no-fallback", options.no_fallback, "Fail instead of moving a step to another backend"));
  of_model(command.add_option("--isa", options.isa, "best, portable, avx2, avx512 or avx512-vnni"))
      ->check(CLI::IsMember({"best", "portable", "avx2", "avx512", "avx512-vnni", "neon"}).description(""))
      ->type_name("NAME");
  of_model(add_number_or_word(command, "--threads", options.threads, 1, "auto", 0,
                              "By default, the performance cores that this process may use"));
}

void add_input_options(CLI::App& command, Request& request, Lists& lists) {
  ImageSettings& images = request.images;
  lists.add(command, "-i,--input", request.inputs, "An input: npy, npz, an ONNX tensor, JPEG or PNG")
      ->type_name("[NAME=]FILE");
  const auto of_images = [](CLI::Option* option) { return option->group("Image options"); };
  of_images(command.add_option("--mean", images.mean, "Subtracted from pixels in 0..1"))
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A[,B,C]");
  of_images(command.add_option("--std,--deviation", images.deviation, "Then divides them"))
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A[,B,C]");
  of_images(command.add_option_function<std::string>(
                "--channel-order",
                [&images](const std::string& order) {
                  images.channel_order = order == "bgr" ? ChannelOrder::bgr : ChannelOrder::rgb;
                },
                "The order that the model expects"))
      ->check(CLI::IsMember({"rgb", "bgr"}))
      ->type_name("");
}

void add_shape_option(CLI::App& command, Lists& lists) {
  lists.add(command, "--shape", lists.shapes, "An input's shape; sizes left open get typical values")
      ->type_name("NAME=1x3x224x224");
}

// The command that was asked for goes in `chosen`.
void add_commands(CLI::App& app, Request& request, Lists& lists, void (*&chosen)(const Request&)) {
  const auto add = [&](const char* name, const char* help, void (*action)(const Request&)) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&chosen, action] { chosen = action; });
  };

  CLI::App& run_command = add("run", "Run a model once", run);
  add_model_options(run_command, request);
  add_input_options(run_command, request, lists);
  run_command.add_option("-o,--output", request.output, "Write every output here, instead of printing a summary")
      ->type_name("OUT.npz");
  run_command.add_option("--labels", request.labels, "A classifier's labels, one on each line")->type_name("FILE");

  CLI::App& bench_command = add("bench", "Time warmed runs of a model", bench);
  add_model_options(bench_command, request);
  add_input_options(bench_command, request, lists);
  add_shape_option(bench_command, lists);
  bench_command.add_option("--runs", request.runs, "By default, as many as fill two seconds")
      ->check(CLI::Range(1, INT32_MAX).description(""))
      ->type_name("N");
  bench_command.add_flag("--profile", request.profile, "List the steps by time");

  CLI::App& inspect_command = add("inspect", "Show a model's inputs, outputs, steps and memory", inspect);
  add_model_options(inspect_command, request);
  add_shape_option(inspect_command, lists);

  add("devices", "List the backends and instruction sets", devices)
      .add_flag("--json", request.json, "Print one JSON object");
}

int run_command_line(int count, char** arguments) {
  CLI::App app("Runs ONNX and Hugging Face models with 2- to 8-bit weights.", "nybble");
  app.set_version_flag("--version", fmt::format("nybble {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(36);
  Request request;
  void (*chosen)(const Request&) = nullptr;
  Lists lists;
  add_commands(app, request, lists, chosen);
  try {
    app.parse(count, arguments);
    lists.complete(request);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  if (chosen == nullptr) {
    fmt::print(stderr, "{}", app.help());
    return kWrongUsage;
  }
  chosen(request);
  if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to standard output. Check that it has room.");
  return 0;
}

}  // namespace
}  // namespace nybble::cli

int main(int count, char** arguments) {
  try {
    return nybble::cli::run_command_line(count, arguments);
  } catch (const std::bad_alloc&) {
    std::fputs("nybble: out of memory. Free some, or use a smaller batch or fewer --bits.\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "nybble: %s\n", error.what());
  }
  return nybble::cli::kFailure;
}
