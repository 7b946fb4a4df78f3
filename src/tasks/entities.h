#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/classification.h"
#include "text/marked_text.h"

namespace nybble::tasks {

// Joins neighbouring tokens of one kind, as transformers' pipeline does, and leaves out those labelled "O". A score is
// the mean of its tokens', or with Aggregation::first of its words'.
std::vector<Label> group_entities(std::string_view text, std::span<const text::ByteRange> tokens,
                                  std::span<const Prediction> predictions, const std::vector<std::string>& names,
                                  Aggregation aggregation);

}  // namespace nybble::tasks
