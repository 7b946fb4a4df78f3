// The command's form of the library's options.
#pragma once

#include <CLI/CLI.hpp>

#include "api/option_table.h"

namespace nybble::cli {

struct OptionWording {
  std::string_view key;
  char letter;
  std::string_view help;
  std::string heading;
};

void add_table_option(CLI::App& command, const OptionWording& wording, const ValueForm& form,
                      const std::function<bool(std::string_view)>& store);

// `part` must outlive the parse.
template <class Part>
void add_table_options(CLI::App& command, Part& part, const std::string& heading = "Options") {
  for (const Option<Part>& option : options_of<Part>()) {
    add_table_option(command, {option.key, option.letter, option.help, heading}, option.value.form,
                     [&](std::string_view text) { return option.value.store(part, text); });
  }
}

}  // namespace nybble::cli
