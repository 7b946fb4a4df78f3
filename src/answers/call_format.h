#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "grammar/schema_writer.h"
#include "nybble/generation.h"

namespace nybble::answers {

// How a model writes tool calls:
//   opening NAME ARGUMENTS (between NAME ARGUMENTS)* closing
struct CallFormat {
  // In the texts below, these stand for a call's id and for its number.
  static constexpr char kId = '\x01';
  static constexpr char kNumber = '\x02';

  std::string opening;
  std::optional<std::string> between;  // Nothing if there can be only one call.
  std::string closing;
  // ARGUMENTS is any of these and then a JSON object, or else it is in the model's own syntax.
  std::vector<std::string> before_json = {};
  std::optional<grammar::ArgumentSyntax> arguments = {};
  grammar::ValueSyntax values = {};
  // The start of `opening`, less its white space, that commits the model to a call. One that plain text might hold
  // counts only where the answer begins.
  std::string trigger = {};
  bool must_lead = false;

  // Sets those two.
  void find_trigger();
  std::string_view after_trigger() const;
  grammar::SchemaStyle schema_style() const {
    return {values, /*takes_any_order=*/true, /*ignores_unknown_keywords=*/true};
  }
  // The calls' arguments must be JSON objects.
  std::string spell(std::span<const ToolCall> calls) const;
};

}  // namespace nybble::answers
