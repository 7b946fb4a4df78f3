// A message's content as OpenAI's API allows it, a list of parts or null, for templates that take only strings.
#pragma once

#include "base/function_ref.h"
#include "text/jinja/value.h"
#include "text/marked_text.h"

namespace nybble::text {

// Gives the message with each of its parts as {"type": "text", "text": …}. Throws for one that is not text, such as an
// image. An assistant's thinking stays, and so does a list that is not one of parts.
jinja::Dict with_checked_parts(jinja::Dict message, bool has_images);

// Runs a template on the messages as they are, if it can take them so. Otherwise the parts of each are joined, and then
// a missing content is made empty.
MarkedText render_any_content(const jinja::Value& messages, FunctionRef<MarkedText(const jinja::Value& messages)> run);

}  // namespace nybble::text
