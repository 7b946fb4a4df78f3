#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <new>

#include "completion.h"
#include "console.h"
#include "nybble/model.h"
#include "option_groups.h"
#include "option_kinds.h"
#include "standard_streams.h"

namespace nybble::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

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

  CLI::App& generate_command = add("generate", "Continue a text, or answer it with an encoder-decoder", generate);
  add_model_options(generate_command, request);
  add_text_options(generate_command, request, false, "The text; without one, it starts from BOS",
                   "Read it from a file");
  add_sampling_options(generate_command, request.generation);

  CLI::App& chat_command = add("chat", "Talk with a model through its chat template", chat);
  add_model_options(chat_command, request);
  add_text_options(chat_command, request, false, "Answer this, and end", "Answer a file's text, and end");
  add_text(chat_command, "--system", request.system, "The system prompt");
  chat_command.add_option("--messages", request.messages, "Answer a JSON list of messages, and end")
      ->type_name("FILE")
      ->excludes("--system");
  add_chat_image_options(chat_command, request, lists);
  add_template_options(chat_command, request);
  chat_command
      .add_option("--tool-choice", request.tool_choice, "auto, none, required, or the name of the tool to call")
      ->type_name("CHOICE");
  add_sampling_options(chat_command, request.generation);

  CLI::App& serve_command = add("serve", "Serve models over OpenAI's and Anthropic's APIs, with a chat page", serve);
  add_server_options(serve_command, request);

  CLI::App& embed_command = add("embed", "Turn each line of a file, or each image, into a vector", embed);
  add_model_options(embed_command, request);
  add_embed_options(embed_command, request, lists);

  CLI::App& classify_command = add("classify", "Label each line of a file or each image, or find entities", classify);
  add_model_options(classify_command, request);
  add_classify_options(classify_command, request, lists);

  CLI::App& transcribe_command = add("transcribe", "Turn speech into text or subtitles", transcribe);
  add_model_options(transcribe_command, request);
  add_transcribe_options(transcribe_command, request);

  CLI::App& rerank_command = add("rerank", "Score each line of a file against a query", rerank);
  add_model_options(rerank_command, request);
  add_text(rerank_command, "-p,--prompt", request.prompt, "The query")->required();
  rerank_command.add_option("-f,--file", request.file, "A document on each line; - is standard input")
      ->required()
      ->type_name("FILE");

  CLI::App& tokenize_command = add("tokenize", "Show a text's token ids, or render a chat", tokenize);
  add_model_argument(tokenize_command, request);
  add_tokenize_options(tokenize_command, request);

  CLI::App& quantize_command = add("quantize", "Save a quantised model as one .nyb file", quantize_model);
  add_model_options(quantize_command, request);
  add_calibration_options(quantize_command, request);
  quantize_command.add_option("-o,--output", request.output, "The file to write")->required()->type_name("OUT.nyb");

  CLI::App& compare_command =
      add("compare", "Show what a model loses against fp32 or another file, and where", compare);
  add_model_options(compare_command, request);
  add_input_options(compare_command, request, lists);
  add_comparison_options(compare_command, request);

  CLI::App& bench_command = add("bench", "Time warmed runs of a model", bench);
  add_model_options(bench_command, request);
  add_input_options(bench_command, request, lists);
  add_shape_option(bench_command, lists);
  bench_command.add_option("--runs", request.runs, "By default, as many as fill two seconds")
      ->check(CLI::Range(1, INT32_MAX).description(""))
      ->type_name("N");
  bench_command.add_flag("--profile", request.profile, "List the steps by time");
  add_workload_options(bench_command, request.workload);

  CLI::App& inspect_command = add("inspect", "Show a model's inputs, outputs, steps and memory", inspect);
  add_model_options(inspect_command, request);
  add_shape_option(inspect_command, lists);

  CLI::App& compile_command = add("compile", "Pack and tune a model into the cache, ahead of use", compile);
  add_model_options(compile_command, request);
  add_shape_option(compile_command, lists);

  add_cache_options(add("cache", "List or clear the cache", cache), request);

  add_device_options(add("devices", "List the backends and instruction sets, or check them", devices), request);
}

int run_command_line(int count, char** arguments) {
  CLI::App app("Runs ONNX, GGUF and Hugging Face models with 2- to 8-bit weights.", "nybble");
  app.set_version_flag("--version", fmt::format("nybble {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(36);
  Request request;
  void (*chosen)(const Request&) = nullptr;
  Lists lists;
  add_commands(app, request, lists, chosen);
  std::string shell;
  app.add_subcommand("completion", "Print a shell's completion script")
      ->add_option("SHELL", shell, "Load it as in: source <(nybble completion bash)")
      ->required()
      ->check(one_of({"bash", "zsh", "fish"}))
      ->type_name("");
  try {
    app.parse(count, arguments);
    lists.complete(request);
    resolve_standard_input(request);
    if (chosen == quantize_model && request.options.bits == 0 && request.calibration.size == 0)
      throw CLI::RequiredError("--bits or --size");
    if ((chosen == embed || chosen == classify) && !request.prompt && request.file.empty() && request.inputs.empty())
      throw CLI::RequiredError("--prompt, --file or --input");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  if (chosen != nullptr) {
    chosen(request);
  } else if (!shell.empty()) {
    fmt::print("{}", completion_script(app, shell));
  } else {
    fmt::print(stderr, "{}", app.help());
    return kWrongUsage;
  }
  flush_output();
  return 0;
}

}  // namespace
}  // namespace nybble::cli

int main(int count, char** arguments) {
  nybble::cli::occupy_closed_streams();
  try {
    return nybble::cli::run_command_line(count, arguments);
  } catch (const std::bad_alloc&) {
    std::fputs("nybble: out of memory. Free some, or use a smaller batch or fewer --bits.\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "nybble: %s\n", error.what());
  }
  return nybble::cli::kFailure;
}
