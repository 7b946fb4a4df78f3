// Models that are built from a Hugging Face config and checkpoint. Inputs and outputs have transformers' names.
#pragma once

#include "formats/json.h"
#include "ir/builder.h"
#include "quant/source_tensor.h"

namespace nybble {

void build_resnet(Builder& builder, const Json& config, const TensorCatalog& weights);

}  // namespace nybble
