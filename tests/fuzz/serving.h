// The targets for what a server's clients, and its models, write.
#pragma once

#include <string_view>

namespace nybble::fuzz {

// A route's number, then a body. NYBBLE_FUZZ_MODEL names the folder of a small chat model.
void fuzz_request(std::string_view input);
// A JSON Schema. Whatever its grammar can write must be JSON, and nothing may lead into a dead end.
void fuzz_schema(std::string_view input);
// A template's number, then an answer. Its parts must not depend on how it is cut.
void fuzz_answer(std::string_view input);

}  // namespace nybble::fuzz
