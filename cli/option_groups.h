// The options that commands have, in groups that they share.
#pragma once

#include <CLI/CLI.hpp>

#include "commands.h"

namespace nybble::cli {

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
  void complete(Request& request);

 private:
  std::vector<std::string>* candidate_list_ = nullptr;
  ptrdiff_t candidate_ = 0;
};

void add_model_argument(CLI::App& command, Request& request);
void add_model_options(CLI::App& command, Request& request);
void add_input_options(CLI::App& command, Request& request, Lists& lists);
void add_calibration_options(CLI::App& command, Request& request);
void add_comparison_options(CLI::App& command, Request& request);
void add_shape_option(CLI::App& command, Lists& lists);
CLI::App& add_text_options(CLI::App& command, Request& request, bool is_required, const std::string& prompt_help,
                           const std::string& file_help);
void add_sampling_options(CLI::App& command, GenerateOptions& options);
void add_template_options(CLI::App& command, Request& request);
void add_chat_image_options(CLI::App& command, Request& request, Lists& lists);
void add_embed_options(CLI::App& command, Request& request, Lists& lists);
void add_classify_options(CLI::App& command, Request& request, Lists& lists);
void add_transcribe_options(CLI::App& command, Request& request);
void add_server_options(CLI::App& command, Request& request);
void add_tokenize_options(CLI::App& command, Request& request);
void add_workload_options(CLI::App& command, LanguageWorkload& workload);
void add_device_options(CLI::App& command, Request& request);
void add_cache_options(CLI::App& command, Request& request);

}  // namespace nybble::cli
