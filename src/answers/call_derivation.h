#pragma once

#include "answers/answer_format.h"

namespace nybble::answers {

// Finds out whether the template shows calls and their results. If what it writes for a call has a form that can be
// parsed back, that is added to the format, whose reasoning must be known.
void derive_calls(const TemplateProbe& probe, AnswerFormat& format);

}  // namespace nybble::answers
