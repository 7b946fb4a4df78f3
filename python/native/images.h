#pragma once

#include "bindings.h"

namespace nybble::python {

// An image as Python gave it, with whatever keeps its memory alive.
struct Picture {
  ImageInput input;
  nb::object owner;
};

// For each result, whether it was truncated, and its labels' fields.
nb::list label_fields(const std::vector<Classification>& results);

}  // namespace nybble::python
