#pragma once

#include "answers/answer_format.h"

namespace nybble::answers {

// Adds the ways of calling that a model has but its template does not show. A model with no way at all gets Hermes's,
// which is the commonest.
void add_known_calls(const TemplateProbe& probe, AnswerFormat& format);

}  // namespace nybble::answers
