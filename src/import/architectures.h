// Models that are built from a Hugging Face config and checkpoint. Inputs and outputs have transformers' names.
#pragma once

#include "formats/json.h"
#include "formats/safetensors.h"
#include "ir/builder.h"

namespace nybble {

void build_resnet(Builder& builder, const Json& config, const TensorsByName& weights);

}  // namespace nybble
