// What the tuner has found, by kind of step, and its form in the cache.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "compile/bind.h"
#include "nybble/options.h"

namespace nybble {

struct Finding {
  Variant variant;
  TuneMode effort = TuneMode::quick;

  bool operator==(const Finding&) const = default;
};

using TuningTable = std::map<std::string, Finding>;

// Steps that share a key share a finding. Sizes that the model leaves open are rounded up to powers of two.
std::string tuning_key(const BoundStep& bound);

// A line for each finding.
std::string table_text(const TuningTable& table);
// Skips any line that it cannot read.
TuningTable parse_table(std::string_view text);

}  // namespace nybble
