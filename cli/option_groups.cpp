#include "option_groups.h"

#include "option_kinds.h"
#include "table_options.h"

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

void add_image_options(CLI::App& command, ImageOptions& images) { add_table_options(command, images, "Image options"); }

// One of these must be given.
void add_texts_or_images(CLI::App& command, Request& request, Lists& lists) {
  add_text_options(command, request, false, "One text", "A text on each line")
      .excludes(lists.add(command, "-i,--input", request.inputs, "Images, or folders of them")->type_name("PATH"));
  add_image_options(command, request.images);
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
  add_table_options(command, request.options, "Model options");
  command.get_option("--calibrate")->check([](const std::string& path) {
    return std::string(path.empty() ? "the path is empty" : "");
  });
}

void add_input_options(CLI::App& command, Request& request, Lists& lists) {
  lists.add(command, "-i,--input", request.inputs, "An input: npy, npz, an ONNX tensor, JPEG, PNG or WebP")
      ->type_name("[NAME=]FILE");
  add_image_options(command, request.images);
}

void add_calibration_options(CLI::App& command, Request& request) {
  add_table_options(command, request.calibration);
  command.get_option("--size")->excludes("--bits")->excludes("--uniform");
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
    add_table_options(baseline, request.baseline_options);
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
  add_table_options(command, options, "Generation options (defaults follow generation_config.json)");
}

void add_template_options(CLI::App& command, Request& request) {
  command.add_option("--tools", request.tools, "A JSON list of tool descriptions, for the template")->type_name("FILE");
  command.add_option("--template-vars", request.template_variables, R"(Such as {"enable_thinking": false})")
      ->type_name("JSON");
}

void add_classify_options(CLI::App& command, Request& request, Lists& lists) {
  add_texts_or_images(command, request, lists);
  add_table_options(command, request.classifying);
  command.add_option("--labels", request.labels, "The same as --label, for each line of a file")
      ->type_name("FILE")
      ->excludes("--label");
}

void add_transcribe_options(CLI::App& command, Request& request) {
  command.add_option("-i,--input", request.file, "WAV, FLAC, MP3, Ogg or Opus; - is standard input")
      ->required()
      ->type_name("AUDIO");
  command.add_option("--format", request.format, "Plain text, or subtitles")
      ->check(one_of({"text", "srt", "vtt"}))
      ->type_name("");
  add_table_options(command, request.transcribing);
}

void add_chat_image_options(CLI::App& command, Request& request, Lists& lists) {
  lists.add(command, "-i,--input", request.inputs, "Images, or folders of them, to go with the first message")
      ->type_name("PATH");
  add_count(command, "--image-tokens", request.image_tokens, 1,
            "Shrink an image that would take more tokens; 4096 by default");
}

void add_embed_options(CLI::App& command, Request& request, Lists& lists) {
  add_texts_or_images(command, request, lists);
  command.add_option("-o,--output", request.output, "Write the vectors here, instead of printing them")
      ->type_name("OUT.npy");
  add_table_options(command, request.embedding);
}

void add_server_options(CLI::App& command, Request& request) {
  command.add_option("MODEL", request.models, "One or more, each perhaps as NAME=MODEL")->required()->type_name("");
  command.add_flag("--json", request.json, "Print its address as one JSON object, once it is ready");
  add_table_options(command, request.serving, "Server options");
  add_table_options(command, request.options, "Model options");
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
        add_count(command, "--depth", workload.depth, 0, "Tokens that are in the cache before each of those"),
        add_count(command, "--sequences", workload.sequences, 1, "To decode together; the speed is their total")}) {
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
