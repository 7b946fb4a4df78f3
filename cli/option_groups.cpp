#include "option_groups.h"

#include <limits>

#include "base/cpu_features.h"
#include "option_kinds.h"

namespace nybble::cli {
namespace {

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

void add_load_options(CLI::App& command, Options& options) {
  const auto of_model = [](CLI::Option* option) { return option->group("Model options"); };
  of_model(command.add_option("--bits", options.bits, "Quantise the weights"))
      ->check(one_of(kCodeWidths))
      ->type_name("N");
  of_model(add_number_or_word(command, "--group", options.group, kSmallestGroup, "channel", Options::kPerChannel,
                              "Weights for each scale"));
  of_model(command.add_flag("--symmetric", options.symmetric, "Store no offsets"));
  of_model(
      command.add_flag("--uniform", options.uniform, "Give small and sensitive layers --bits too, instead of more"));
  of_model(command.add_flag("--requantize", options.requantize, "Apply --bits to weights that are already quantised"));
  of_model(
      command.add_option("--keep", options.keep, "Leave the layers whose names match as they are; may be repeated"))
      ->allow_extra_args(false)
      ->type_name("REGEX");
  of_model(add_choice<Precision>(command, "--precision", options.precision,
                                 {{"normal", Precision::normal}, {"high", Precision::high}, {"low", Precision::low}},
                                 "With high, quantised layers do not round their activations"));
  of_model(command.add_option("--backend", options.backend, "`nybble devices` lists those that are available"))
      ->check(one_of({"cpu", "auto", "reference", "opencl", "cuda", "metal", "cuda-emulated", "metal-emulated"})
                  .description(""))
      ->type_name("NAME");
  of_model(
      add_count(command, "--device", options.device, 0, "Which of the backend's devices; by default its first GPU"));
  of_model(command.add_flag("--no-fallback", options.no_fallback, "Fail instead of moving a step to another backend"));
  std::vector<std::string> isas = {"best"};
  isas.insert(isas.end(), kIsaNames.begin(), kIsaNames.end());
  of_model(command.add_option("--isa", options.isa, "best, or an instruction set that `nybble devices` lists"))
      ->check(one_of(isas).description(""))
      ->type_name("NAME");
  of_model(add_number_or_word(command, "--threads", options.threads, 1, "auto", 0,
                              "By default, the performance cores that this process may use"));
  of_model(
      add_count(command, "--context", options.context, 1, "The most tokens in a sequence; by default, the model's"));
  of_model(add_count(command, "--chunk", options.chunk, 1, "The most tokens of a prompt that are read in one step"));
  of_model(
      add_choice<MemoryMode>(command, "--memory", options.memory,
                             {{"normal", MemoryMode::normal}, {"low", MemoryMode::low}, {"high", MemoryMode::high}},
                             "Trade memory for speed"));
  of_model(add_bytes(command, "--memory-limit", options.memory_limit, "Refuse to take more than this"));
  of_model(add_choice<TuneMode>(
      command, "--tune", options.tune,
      {{"cached", TuneMode::cached}, {"off", TuneMode::off}, {"quick", TuneMode::quick}, {"full", TuneMode::full}},
      "With quick or full, choose kernels by measuring them now"));
  of_model(add_number(command, "--tune-budget", options.tune_budget, 1e-3, 1e6, "a number of seconds above 0",
                      "The most seconds to spend on measuring"));
  of_model(add_choice<CacheMode>(
      command, "--cache", options.cache,
      {{"auto", CacheMode::automatic}, {"read-only", CacheMode::read_only}, {"off", CacheMode::off}},
      "Whether plans, packed weights and measurements are kept"));
  of_model(command.add_option("--cache-dir", options.cache_dir, "Where they are kept"))->type_name("DIR");
}

void add_image_options(CLI::App& command, ImageSettings& images) {
  const auto of_images = [](CLI::Option* option) { return option->group("Image options"); };
  of_images(command.add_option("--mean", images.mean, "Subtracted from pixels in 0..1"))
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A[,B,C]");
  of_images(command.add_option("--std,--deviation", images.deviation, "Then divides them"))
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A[,B,C]");
  of_images(add_choice<ChannelOrder>(command, "--channel-order", images.channel_order,
                                     {{"rgb", ChannelOrder::rgb}, {"bgr", ChannelOrder::bgr}},
                                     "The order that the model expects"));
}

}  // namespace

void Lists::complete(Request& request) {
  if (request.model.empty() && candidate_list_ != nullptr) {
    request.model = (*candidate_list_)[candidate_];
    candidate_list_->erase(candidate_list_->begin() + candidate_);
  }
  for (const std::string& text : shapes) add_shape(request.shapes, text);
}

void add_model_argument(CLI::App& command, Request& request) {
  command
      .add_option("MODEL", request.model,
                  "An ONNX, GGUF or .nyb file, a Hugging Face folder, or [hf:]owner/name[@revision][:file]")
      ->required()
      ->type_name("");
  command.add_flag("--json", request.json, "Print one JSON object");
}

void add_model_options(CLI::App& command, Request& request) {
  add_model_argument(command, request);
  add_load_options(command, request.options);
}

void add_input_options(CLI::App& command, Request& request, Lists& lists) {
  lists.add(command, "-i,--input", request.inputs, "An input: npy, npz, an ONNX tensor, JPEG or PNG")
      ->type_name("[NAME=]FILE");
  add_image_options(command, request.images);
}

void add_calibration_options(CLI::App& command, Request& request) {
  add_bytes(command, "--size", request.calibration.size, "Choose each layer's format so that the weights fit in this")
      ->excludes("--bits")
      ->excludes("--uniform");
  const auto is_named = [](const std::string& path) { return std::string(path.empty() ? "the path is empty" : ""); };
  command.add_option("--calibrate", request.calibration.data, "A text file, a folder of images, or an npz of inputs")
      ->check(is_named)
      ->type_name("PATH");
  add_image_options(command, request.images);
}

void add_comparison_options(CLI::App& command, Request& request) {
  add_text_options(command, request, false, "A text to compare on", "A text file to compare on")
      .excludes(command.get_option("--input"));
  add_count(command, "-n,--max-tokens", request.generation.max_tokens, 2,
            "The most tokens to compare on; 4096 by default");
  command.add_option("--against", request.baseline, "The baseline; by default MODEL itself")->type_name("PATH");
  const auto parse = [&request](const std::string& text) {
    CLI::App baseline;
    baseline.set_help_flag();
    request.baseline_options = {};
    add_load_options(baseline, request.baseline_options);
    baseline.parse(text);
  };
  command
      .add_option_function<std::string>("--against-options", parse,
                                        "The baseline's model options; by default --precision high")
      ->type_name("'OPTIONS'");
}

void add_shape_option(CLI::App& command, Lists& lists) {
  lists.add(command, "--shape", lists.shapes, "An input's shape; sizes left open get typical values")
      ->type_name("NAME=1x3x224x224");
}

// Only one of the group's options may be given.
CLI::App& add_text_options(CLI::App& command, Request& request, bool is_required, const std::string& prompt_help,
                           const std::string& file_help) {
  CLI::App& group = *command.add_option_group("Text")->require_option(is_required ? 1 : 0, 1);
  add_text(group, "-p,--prompt", request.prompt, prompt_help);
  group.add_option("-f,--file", request.file, file_help + "; - is standard input")->type_name("FILE");
  return group;
}

void add_sampling_options(CLI::App& command, GenerateOptions& options) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  const auto of_sampling = [](CLI::Option* option) {
    return option->group("Sampling options (defaults follow generation_config.json)");
  };
  add_count(command, "-n,--max-tokens", options.max_tokens, 0, "By default, up to EOS or the end of the context");
  command
      .add_option_function<std::string>(
          "--stop", [&options](const std::string& text) { options.stop.push_back(text); },
          "End just before this text; may be repeated")
      ->trigger_on_parse();
  command.add_flag("--ignore-eos", options.ignore_eos, "Go on past end tokens");
  of_sampling(add_number(command, "--temperature", options.temperature, 0.0, kLargest, "a number from 0 up",
                         "0 always takes the likeliest token"));
  of_sampling(add_count(command, "--top-k", options.top_k, 0, "Keep the N likeliest tokens; 0 keeps all"));
  of_sampling(add_number(command, "--top-p", options.top_p, 0.0, 1.0, "a number from 0 to 1",
                         "Keep the likeliest tokens whose probabilities add up to X"));
  of_sampling(add_number(command, "--min-p", options.min_p, 0.0, 1.0, "a number from 0 to 1",
                         "Keep the tokens at least X times as likely as the likeliest"));
  of_sampling(add_number(command, "--repetition-penalty", options.repetition_penalty,
                         std::numeric_limits<double>::min(), kLargest, "a number above 0",
                         "Above 1, makes the tokens so far less likely"));
  of_sampling(add_number<uint64_t>(command, "--seed", options.seed, 0, UINT64_MAX, "a whole number from 0 up",
                                   "Makes sampling repeatable"));
}

void add_template_options(CLI::App& command, Request& request) {
  command.add_option("--tools", request.tools, "A JSON list of tool descriptions, for the template")->type_name("FILE");
  command.add_option("--template-vars", request.template_variables, R"(Such as {"enable_thinking": false})")
      ->type_name("JSON");
}

void add_embed_options(CLI::App& command, Request& request) {
  EmbedOptions& options = request.embedding;
  add_text_options(command, request, true, "One text", "A text on each line");
  command.add_option("-o,--output", request.output, "Write the vectors here, instead of printing them")
      ->type_name("OUT.npy");
  add_choice<Pooling>(command, "--pooling", options.pooling,
                      {{"cls", Pooling::cls},
                       {"max", Pooling::max},
                       {"mean", Pooling::mean},
                       {"mean-sqrt-len", Pooling::mean_sqrt_len},
                       {"weighted-mean", Pooling::weighted_mean},
                       {"last-token", Pooling::last_token}},
                      "Instead of the model's own");
  command.add_flag_callback("--normalize", [&options] { options.normalize = true; }, "Scale each vector to length 1");
  command.add_flag_callback(
      "--no-normalize", [&options] { options.normalize = false; }, "Do not, even if the model does");
}

void add_tokenize_options(CLI::App& command, Request& request) {
  CLI::Option* messages =
      add_text_options(command, request, true, "The text", "The text, byte for byte")
          .add_option("--messages", request.messages, "A JSON list of messages, to render with the chat template")
          ->type_name("FILE");
  command.add_flag("--no-special", request.no_special, "Add no BOS or EOS");
  add_template_options(command, request);
  for (const char* name : {"--tools", "--template-vars"}) command.get_option(name)->needs(messages);
}

void add_workload_options(CLI::App& command, LanguageWorkload& workload) {
  for (CLI::Option* option :
       {add_count(command, "--prompt-tokens", workload.prompt_tokens, 0, "To read at once; 128 by default"),
        add_count(command, "--new-tokens", workload.new_tokens, 0, "To read one at a time; 32 by default"),
        add_count(command, "--depth", workload.depth, 0, "Tokens that are in the cache before each of those")}) {
    option->group("Language model options")->excludes("--input")->excludes("--shape");
  }
}

void add_device_options(CLI::App& command, Request& request) {
  command.add_flag("--json", request.json, "Print one JSON object");
  CLI::Option* const check =
      command.add_flag("--check", request.checks_devices, "Test the CPU's and each GPU's kernels, and print a report");
  command.add_flag("--full", request.checks_all, "Check every case, and not a sample")->needs(check);
  CLI::Option* const backend =
      command.add_option("--backend", request.checked_backend, "Check only this backend")
          ->check(one_of({"cpu", "opencl", "cuda", "metal", "cuda-emulated", "metal-emulated"}).description(""))
          ->type_name("NAME")
          ->needs(check);
  add_count(command, "--device", request.options.device, 0, "Which of its devices; by default its first GPU")
      ->needs(backend);
}

void add_cache_options(CLI::App& command, Request& request) {
  const auto act = [&request](const std::string& action) { request.clears_cache = action == "clear"; };
  CLI::Option* action = command.add_option_function<std::string>("ACTION", act, "By default, list")
                            ->check(one_of({"list", "clear"}))
                            ->type_name("");
  command.add_flag_callback("--clear", [act] { act("clear"); }, "The same as clear")->excludes(action);
  command.add_option("--cache-dir", request.options.cache_dir, "The cache's folder")->type_name("DIR");
  command.add_flag("--json", request.json, "Print one JSON object");
}

}  // namespace nybble::cli
