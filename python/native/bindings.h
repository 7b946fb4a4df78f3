// The parts of nybble._native, which is private to the package. python/nybble/_native.pyi lists what they define.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "api/front_ends.h"
#include "arrays.h"

namespace nybble::python {

void bind_arrays(nb::module_& module);
void bind_calls(nb::module_& module);
void bind_models(nb::module_& module);
void bind_text(nb::module_& module);
void bind_images(nb::module_& module);
void bind_speech(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_options(nb::module_& module);

// Values and paths cross as bytes, since a path need not be UTF-8.
using Settings = std::vector<std::pair<std::string, nb::bytes>>;

inline std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// Text from a file need not be UTF-8 either.
inline nb::str text_of(std::string_view text) {
  PyObject* const decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

template <class... Parts>
void apply_settings(const Settings& settings, Parts&... parts) {
  for (const auto& [key, value] : settings) {
    if (!(set_option(parts, key, string_of(value)) || ...))
      throw nb::type_error(("unexpected keyword argument '" + key + "'").c_str());
  }
}

template <class Part>
Part parsed(const Settings& settings) {
  Part part;
  apply_settings(settings, part);
  return part;
}

}  // namespace nybble::python
