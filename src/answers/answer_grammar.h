#pragma once

#include <memory>
#include <string_view>

#include "answers/answer_format.h"
#include "grammar/grammar.h"

namespace nybble::answers {

// The texts that obey the rules, and whose content matches the JSON Schema or the pattern, if either is given. Null
// if any text would do. Throws for what cannot be enforced or met.
std::shared_ptr<const grammar::Grammar> answer_grammar(const AnswerRules& rules, std::string_view json_schema,
                                                       std::string_view regex);

}  // namespace nybble::answers
