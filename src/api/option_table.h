// Every option, once. The command line, its completion, C's keys and Python's keywords are made from these rows, and
// `make option-docs` writes the manual's tables and Python's types from them.
#pragma once

#include <span>
#include <string_view>

#include "api/option_value.h"
#include "base/error.h"
#include "nybble/embeddings.h"
#include "nybble/generation.h"
#include "nybble/image.h"
#include "nybble/labels.h"
#include "nybble/options.h"
#include "nybble/quantize.h"
#include "nybble/server_options.h"
#include "nybble/speech.h"

namespace nybble {

template <class Part>
struct Option {
  std::string_view key;  // The command spells it with - for _.
  OptionValue<Part> value;
  std::string_view help;
  std::string_view manual = {};  // Markdown, where the manual says more than the help.
  char letter = 0;               // Of a short form.
};

// For the parts that follow.
template <class Part>
std::span<const Option<Part>> options_of();

template <>
std::span<const Option<Options>> options_of();
template <>
std::span<const Option<GenerateOptions>> options_of();
template <>
std::span<const Option<TemplateOptions>> options_of();
template <>
std::span<const Option<EmbedOptions>> options_of();
template <>
std::span<const Option<ClassifyOptions>> options_of();
template <>
std::span<const Option<ImageOptions>> options_of();
template <>
std::span<const Option<TranscribeOptions>> options_of();
template <>
std::span<const Option<Calibration>> options_of();
template <>
std::span<const Option<ServerOptions>> options_of();

// False for a key that is not this part's. Throws for a value that does not suit the key.
template <class Part>
bool set_option(Part& part, std::string_view key, std::string_view text) {
  for (const Option<Part>& option : options_of<Part>()) {
    if (option.key != key) continue;
    if (!option.value.store(part, text))
      fail("the option '{}' cannot be '{}'. Give {}.", key, text, option.value.form.expected);
    return true;
  }
  return false;
}

}  // namespace nybble
