// How the commands print. Results go to stdout, and everything else to stderr.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_count.h"
#include "hub/download_progress.h"
#include "measure/step_report.h"
#include "measure/timing.h"

namespace nybble::cli {

using JsonObject = nlohmann::ordered_json;

// What a user should know, though the command goes on.
void print_note(std::string_view text);
// Notes which lines were cut, given their indices, and gives their numbers.
std::vector<size_t> report_truncation(std::vector<size_t> lines, int64_t most_tokens);

void print_json(const JsonObject& object);
JsonObject to_json(const StepReport& step);
JsonObject to_json(const TuningReport& tuning);
JsonObject to_json(const gpu::DeviceInfo& device);
JsonObject to_json(const gpu::GpuBackend& backend);

// `alignments` has an 'l' or an 'r' for each column. Cells are made printable.
void print_table(std::string_view alignments, const std::vector<std::vector<std::string>>& rows);

// Draws a bar on a terminal, and otherwise writes a line for each file.
DownloadProgress download_reporter();
// Draws a bar on a terminal, and wipes it at the end.
void report_tuning(int64_t done, int64_t total);

// Shows how far long work is, and the time left. On a terminal that is a bar, which is wiped at the end. Elsewhere it
// is a line now and then.
class WorkBar {
 public:
  explicit WorkBar(std::string participle) : participle_(std::move(participle)) {}
  WorkBar(const WorkBar&) = delete;
  WorkBar& operator=(const WorkBar&) = delete;
  ~WorkBar();

  void show(double share);
  // Before other output. The next `show` draws it again.
  void wipe();

 private:
  std::string participle_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_line_ = start_;
  int percent_ = -1;
};

}  // namespace nybble::cli
