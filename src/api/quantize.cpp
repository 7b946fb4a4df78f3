#include "nybble/quantize.h"

#include "runtime/model.h"
#include "runtime/save.h"

namespace nybble {

QuantizeResult quantize(const std::string& model, const std::string& output, const Options& options,
                        const QuantizeProgress& progress) {
  runtime::check_options(options);
  return runtime::save_model(open_model_source(model), output, options, progress);
}

}  // namespace nybble
