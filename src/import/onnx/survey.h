#pragma once

#include "formats/onnx.h"

namespace nybble::onnx {

// With "domain::" in front for a domain other than ONNX's own.
std::string operator_name(const Node& node);

// What becomes of opsets, attributes and inputs that nybble does not know. A saved model met this rule when it was
// saved, or is older than the rule, and must keep opening.
enum class Unknowns : uint8_t { refused, accepted };

// Refuses a model that cannot be imported whatever its shapes, naming all of its unsupported operators. Gives the
// number of its nodes once its functions are written out.
int64_t survey(const Model& model, Unknowns unknowns);

}  // namespace nybble::onnx
