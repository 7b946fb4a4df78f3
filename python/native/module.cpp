#include "bindings.h"
#include "nybble/error.h"
#include "nybble/model.h"

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  namespace nb = nanobind;
  using namespace nybble::python;

  // Daemon threads and uncollected cycles hold objects at exit, which is no fault of the user's.
  nb::set_leak_warnings(false);

  const nb::exception<nybble::Error> error(module, "Error", PyExc_RuntimeError);
  error.attr("__doc__") =
      "Bad input or a failure outside nybble. The message names the file, the cause and the remedy.";
  error.attr("__module__") = "nybble";
  const nb::exception<nybble::Cancelled> cancelled(module, "Cancelled", error);
  cancelled.attr("__doc__") = "A run was stopped through RunOptions.terminate.";
  cancelled.attr("__module__") = "nybble";
  module.attr("version") = nybble::version();

  bind_arrays(module);
  bind_calls(module);
  bind_models(module);
  bind_images(module);
  bind_text(module);
  bind_speech(module);
  bind_ops(module);
  bind_options(module);
}
