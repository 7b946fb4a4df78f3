#pragma once

#include <memory>

#include "cpu/methods.h"

namespace nybble::cpu {

std::unique_ptr<Backend> make_backend(const Target& target);

}  // namespace nybble::cpu
