// transformers builds the first steps of its older tokenizer classes from tokenizer_config.json, so there that file
// outranks tokenizer.json.
#pragma once

#include "formats/json.h"
#include "text/tokenizer/pipeline.h"
#include "text/tokenizer/tokenizer_config.h"

namespace nybble::text {

BertNormalization bert_normalization(const TokenizerConfig& config);

// `root` is a tokenizer.json whose model is of `type`. Its normalizer is apart, and `pipeline` has its splitter and its
// detokenizer.
void apply_class_rules(const Json& root, std::string_view type, const TokenizerConfig& config, Normalizer& normalizer,
                       Pipeline& pipeline);

}  // namespace nybble::text
