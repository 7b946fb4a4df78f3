#include "console.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "formats/text.h"

namespace nybble::cli {
namespace {

// The signal may go to a worker thread, or come just before the wait, and then it does not end the wait itself.
constexpr int kLongestWaitMs = 200;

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

MessageReader::MessageReader() : is_interactive_(isatty(STDIN_FILENO) != 0) {}

MessageReader::Event MessageReader::read_line(std::string& line) {
  size_t end = pending_.find('\n');
  while (end == std::string::npos && !has_ended_) {
    if (is_interrupted()) return Event::interrupt;
    pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, kLongestWaitMs) <= 0) continue;
    char buffer[4096];
    const ssize_t count = ::read(STDIN_FILENO, buffer, sizeof buffer);
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count < 0) fail("cannot read standard input: {}. Give the message with -p.", std::strerror(errno));
    has_ended_ = count == 0;
    pending_.append(buffer, count);
    end = pending_.find('\n', pending_.size() - count);
  }
  if (pending_.empty()) return Event::end;
  line = pending_.substr(0, end);
  pending_.erase(0, line.size() + 1);
  if (line.starts_with(kUtf8Mark)) line.erase(0, kUtf8Mark.size());
  if (line.ends_with('\r')) line.pop_back();
  return Event::line;
}

std::optional<std::string> MessageReader::read() {
  const auto show = [&](const char* text) {
    if (is_interactive_) std::fputs(text, stderr);
  };
  std::string message;
  while (true) {
    forget_interrupt();
    show(message.empty() ? "> " : ". ");
    std::string line;
    const Event event = read_line(line);
    if (event == Event::end) {
      show("\n");
      return std::nullopt;
    }
    message += line;
    if (event == Event::interrupt) {
      show("\nPress Ctrl-D to end the chat.\n");
      message.clear();
      if (is_interactive_) pending_.clear();
    } else if (is_interactive_ && line.ends_with('\\')) {
      message.back() = '\n';
    } else if (trimmed(message).empty()) {
      message.clear();
    } else {
      return message;
    }
  }
}

}  // namespace nybble::cli
