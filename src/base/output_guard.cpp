#include "base/output_guard.h"

#include <utility>

#include "base/error.h"

namespace nybble {
namespace {

thread_local const OutputGuard* current_output_guard = nullptr;

}  // namespace

OutputGuard::OutputGuard(std::filesystem::path output)
    : output_(std::move(output)),
      replaced_(FileStamp::of(output_)),
      outer_(std::exchange(current_output_guard, this)) {}

OutputGuard::~OutputGuard() { current_output_guard = outer_; }

bool OutputGuard::is_active() { return current_output_guard != nullptr && current_output_guard->replaced_; }

void OutputGuard::check(const std::filesystem::path& input) {
  if (!is_active()) return;
  const std::optional<FileStamp> stamp = FileStamp::of(input);
  if (!stamp || !stamp->is_same_file(*current_output_guard->replaced_)) return;
  throw Refusal(printable(fmt::format("{}: this is an input, and the output {} would replace it. Name another output.",
                                      input.string(), current_output_guard->output_.string())));
}

}  // namespace nybble
