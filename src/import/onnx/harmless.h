// The attributes and inputs that leave every result as it is when an operator's importer does not read them.
#pragma once

#include <cstddef>
#include <string_view>

namespace nybble::onnx {

// `op` is as operator_name gives it.
bool is_harmless_attribute(std::string_view op, std::string_view attribute);
bool is_harmless_input(std::string_view op, size_t index);

}  // namespace nybble::onnx
