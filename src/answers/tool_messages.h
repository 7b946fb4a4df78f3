// Conversations with tools, for templates that take them otherwise than OpenAI's API does, or not at all.
#pragma once

#include "answers/answer_format.h"

namespace nybble::answers {

// Arguments that are given as JSON text become objects. Calls and results that the template would drop become plain
// text. Gives whether anything changed.
bool adapt_tool_messages(JsonTree& messages, const AnswerFormat& format);

// Adds the tools, and the way to call them, to the system prompt.
void describe_tools(JsonTree& messages, const JsonTree& tools, const AnswerFormat& format);

// Puts text at the end of a message's content, whatever form that has.
void append_content(JsonTree& message, std::string_view text);
// Its text, or that of its parts.
std::string content_text(const JsonTree& message);

}  // namespace nybble::answers
