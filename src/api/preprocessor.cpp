#include "nybble/preprocessor.h"

#include <algorithm>

#include "base/error.h"
#include "media/image_preparation.h"
#include "runtime/input_shapes.h"
#include "runtime/model.h"

namespace nybble {

Preprocessor::Preprocessor(const Model& model, const ImageOptions& options, const std::string& input_name)
    : threads_(model.model_->threads()) {
  const std::vector<TensorInfo>& inputs = model.inputs();
  const auto input = input_name.empty() ? inputs.begin() : std::ranges::find(inputs, input_name, &TensorInfo::name);
  preparer_ = in_context(model.model_->source().name, [&] {
    if (input == inputs.end())
      fail("there is no input '{}'. The inputs are {}.", printable(input_name),
           runtime::list_ports(model.model_->ports().inputs));
    return std::make_shared<const ImagePreparer>(*input, image_settings_for(model.model_->source(), options));
  });
}

PreparedImage Preprocessor::prepare(const ImageInput& image) const { return preparer_->prepare_input(image, threads_); }

}  // namespace nybble
