#include "console.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "base/error.h"

namespace nybble::cli {
namespace {

std::atomic<bool> interrupted = false;
static_assert(std::atomic<bool>::is_always_lock_free, "a signal handler sets it");

std::string without_controls(std::string_view text) {
  std::string result;
  while (true) {
    const size_t end = text.find_first_of("\t\n\r");
    result += printable(text.substr(0, end));
    if (end == std::string_view::npos) return result;
    result += text[end];
    text.remove_prefix(end + 1);
  }
}

}  // namespace

void catch_interrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

bool is_interrupted() { return interrupted; }
void forget_interrupt() { interrupted = false; }

void end_if_interrupted() {
  if (!interrupted) return;
  std::fflush(stdout);
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

bool streams_to_terminal() {
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  return is_terminal;
}

void stream_text(std::string_view text) {
  const std::string shown = streams_to_terminal() ? without_controls(text) : std::string(text);
  std::fwrite(shown.data(), 1, shown.size(), stdout);
  flush_output();
}

void flush_output() {
  // Not an Error, which a chat would survive.
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw std::runtime_error("cannot write to standard output. Check that it is open and has room.");
}

}  // namespace nybble::cli
