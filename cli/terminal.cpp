#include "terminal.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "base/error.h"
#include "gpu/backend.h"

namespace nybble::cli {
namespace {

std::string progress_bar(uint64_t done, uint64_t total) {
  constexpr uint64_t kWidth = 30;
  return fmt::format("[{:<{}}]", std::string(total == 0 ? 0 : std::min(kWidth, kWidth * done / total), '#'), kWidth);
}

}  // namespace

void print_note(std::string_view text) { fmt::print(stderr, "nybble: note: {}\n", text); }

std::vector<size_t> report_truncation(std::vector<size_t> lines, int64_t most_tokens) {
  constexpr size_t kMostShown = 10;
  const size_t count = lines.size();
  if (count == 0) return lines;
  for (size_t& index : lines) ++index;
  print_note(fmt::format("{} truncated to the limit of {} tokens: line{} {}{}.",
                         count == 1 ? "1 line was" : fmt::format("{} lines were", count), most_tokens,
                         count == 1 ? "" : "s", fmt::join(std::span(lines).first(std::min(count, kMostShown)), ", "),
                         count > kMostShown ? " and more" : ""));
  return lines;
}

void print_json(const JsonObject& object) {
  // Names come from files, and need not be UTF-8.
  const auto dump = [&](bool in_ascii) { return object.dump(2, ' ', in_ascii, JsonObject::error_handler_t::replace); };
  const std::string text = dump(false);
  fmt::print("{}\n", text == printable_lines(text) ? text : dump(true));
}

JsonObject to_json(const StepReport& step) {
  JsonObject object = {{"name", step.name},
                       {"op", step.op},
                       {"kernel", step.kernel},
                       {"backend", step.backend},
                       {"output_shape", step.output_shape},
                       {"bits", nullptr}};
  if (step.weights) {
    object["bits"] = step.bits();
    object["weights"] = step.weights->text();
  }
  if (step.tuned) object["tuned"] = {{"threads", step.tuned->threads}, {"block_rows", step.tuned->block_rows}};
  return object;
}

JsonObject to_json(const TuningReport& tuning) {
  return {{"measured", tuning.measured},
          {"changed", tuning.changed},
          {"left_out", tuning.left_out},
          {"wrong_answers", tuning.wrong_answers},
          {"ms", 1000 * tuning.seconds}};
}

JsonObject to_json(const gpu::DeviceInfo& device) {
  return {{"name", device.name},
          {"driver", device.driver},
          {"is_cpu", device.is_cpu},
          {"compute_units", device.compute_units},
          {"memory_bytes", device.memory_bytes},
          {"largest_buffer", device.largest_buffer},
          {"largest_work_group", device.largest_group},
          {"local_bytes", device.local_bytes},
          {"images", device.largest_image > 0},
          {"fp16", device.has_half},
          {"subgroups", device.has_subgroups},
          {"matrix_units", device.capability > 0 || device.has_simd_matrices},
          {"tensor_operations", device.has_tensor_operations},
          {"command_buffers", device.has_command_buffers}};
}

JsonObject to_json(const gpu::GpuBackend& backend) {
  const gpu::CodeLibrary::Counts counts = backend.library().counts();
  return {
      {"name", backend.target().device.name}, {"kernels_compiled", counts.compiled}, {"kernels_loaded", counts.loaded}};
}

void print_table(std::string_view alignments, const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], printable(row[column]).size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      const std::string gap(widths[column] - cell.size(), ' ');
      line += "  " + (alignments[column] == 'r' ? gap + cell : cell + gap);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

DownloadProgress download_reporter() {
  using Clock = std::chrono::steady_clock;
  return [last_drawn = Clock::time_point(), is_terminal = isatty(STDERR_FILENO) != 0](
             std::string_view file, uint64_t done, uint64_t total) mutable {
    const std::string size = bytes_text(static_cast<int64_t>(done));
    if (total != 0 && done == total) {
      fmt::print(stderr, "{}Downloaded {} ({})\n", is_terminal ? "\r\033[K" : "", printable(file), size);
    } else if (is_terminal && Clock::now() - last_drawn > std::chrono::milliseconds(100)) {
      last_drawn = Clock::now();
      fmt::print(stderr, "\r\033[K{} {} of {}  {:.24}", progress_bar(done, total), size,
                 total == 0 ? "?" : bytes_text(static_cast<int64_t>(total)), printable(file));
    }
  };
}

void report_tuning(int64_t done, int64_t total) {
  if (isatty(STDERR_FILENO) == 0) return;
  fmt::print(stderr, "\r\033[K");
  if (done < total) fmt::print(stderr, "{} Tuning {} of {}", progress_bar(done, total), done + 1, total);
}

WorkBar::~WorkBar() { wipe(); }

void WorkBar::wipe() {
  if (percent_ >= 0 && isatty(STDERR_FILENO) != 0) std::fputs("\r\033[K", stderr);
  percent_ = -1;
}

void WorkBar::show(double share) {
  constexpr double kMsBetweenLines = 30'000;
  constexpr double kMsBeforeEstimate = 2'000;
  const auto percent = static_cast<int>(100 * share);
  if (percent == percent_) return;
  percent_ = percent;
  std::string text = fmt::format("{}% {}", percent, participle_);
  if (const double spent = milliseconds_since(start_); spent > kMsBeforeEstimate && percent > 0) {
    const auto seconds = static_cast<int64_t>(spent / 1000 * (1 - share) / share);
    text += fmt::format(", about {}:{:02} left", seconds / 60, seconds % 60);
  }
  if (isatty(STDERR_FILENO) != 0) {
    fmt::print(stderr, "\r\033[K{} {}", progress_bar(percent, 100), text);
  } else if (milliseconds_since(last_line_) > kMsBetweenLines) {
    fmt::print(stderr, "nybble: {}\n", text);
    last_line_ = Clock::now();
  }
}

}  // namespace nybble::cli
