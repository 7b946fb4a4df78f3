// The command's own options, by the kind of value that they take.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "api/option_value.h"

namespace nybble::cli {

template <class Target>
CLI::Option* add_count(CLI::App& command, const std::string& name, Target& target, int least, const std::string& help) {
  const auto parse = [=, &target](const std::string& text) {
    const int value = parse_number<int>(text).value_or(least - 1);
    if (value < least)
      throw CLI::ValidationError(name, fmt::format("'{}' is not a whole number from {} up", text, least));
    target = value;
  };
  return command.add_option_function<std::string>(name, parse, help)->type_name("N");
}

inline CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& target,
                             const std::string& help) {
  return command.add_option_function<std::string>(name, [&target](const std::string& text) { target = text; }, help);
}

// Accepts only these words. Its name lists them, which is where shell completion finds them.
template <class Words = std::vector<std::string>>
CLI::Validator one_of(const Words& words) {
  CLI::Validator validator = CLI::IsMember(words);
  validator.name(fmt::format("{}", fmt::join(words, " ")));
  return validator;
}

// An option that takes one of some names.
template <class Value, class Target>
CLI::Option* add_choice(CLI::App& command, const std::string& name, Target& target,
                        const std::vector<std::pair<std::string, Value>>& choices, const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto parse = [=, &target](const std::string& text) {
    target = choices[std::ranges::find(names, text) - names.begin()].second;
  };
  return command.add_option_function<std::string>(name, parse, help)->check(one_of(names))->type_name("");
}

}  // namespace nybble::cli
