#pragma once

#include "text/chat_template.h"
#include "text/jinja/value.h"

namespace nybble::text {

// Checks a conversation, and gives the variables that transformers would give a template. Text that a stranger may
// have written is marked as literal.
jinja::Dict template_inputs(const Conversation& conversation);

}  // namespace nybble::text
