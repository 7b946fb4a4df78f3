#include "message_reader.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstring>
#include <cwchar>
#include <utility>

#include "base/error.h"
#include "console.h"
#include "formats/text.h"

namespace nybble::cli {
namespace {

// The signal may go to a worker thread, or come just before the wait, and then it does not end the wait itself.
constexpr int kLongestWaitMs = 200;
constexpr int kRememberedLines = 1000;
#ifdef __APPLE__
constexpr const char* kUtf8Locale = "UTF-8";
#else
constexpr const char* kUtf8Locale = "C.UTF-8";
#endif

}  // namespace

MessageReader::MessageReader() {
  if (isatty(STDIN_FILENO) == 0) return;
  // In any other locale, libedit drops the characters that it cannot show.
  std::setlocale(LC_CTYPE, kUtf8Locale);
  history_.reset(history_init());
  editor_.reset(el_init("nybble", stdin, stderr, stderr));
  if (!history_ || !editor_) throw std::bad_alloc();
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, kRememberedLines);
  history(history_.get(), &event, H_SETUNIQUE, 1);

  char* (*const prompt)(EditLine*) = [](EditLine* editor) { return of(editor).prompt_.data(); };
  int (*const next_character)(EditLine*, wchar_t*) = [](EditLine* editor, wchar_t* character) {
    const std::optional<wchar_t> next = of(editor).read_character();
    *character = next.value_or(0);
    return next ? 1 : 0;
  };
  el_set(editor_.get(), EL_CLIENTDATA, this);
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_HIST, history, history_.get());
  el_set(editor_.get(), EL_PROMPT, prompt);
  el_set(editor_.get(), EL_SIGNAL, 1);
  el_wset(editor_.get(), EL_GETCFN, next_character);
  el_set(editor_.get(), EL_BIND, "^I", "ed-insert", nullptr);
}

MessageReader& MessageReader::of(EditLine* editor) {
  void* reader = nullptr;
  el_get(editor, EL_CLIENTDATA, &reader);
  return *static_cast<MessageReader*>(reader);
}

std::optional<char> MessageReader::read_byte() {
  while (bytes_taken_ == buffer_.size()) {
    if (has_ended_ || is_interrupted()) return std::nullopt;
    pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, kLongestWaitMs) <= 0) continue;
    char bytes[4096];
    const ssize_t count = ::read(STDIN_FILENO, bytes, sizeof bytes);
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    // A terminal that fails has hung up.
    if (count < 0 && !is_interactive())
      fail("cannot read standard input: {}. Give the message with -p.", std::strerror(errno));
    has_ended_ = count <= 0;
    buffer_.assign(bytes, has_ended_ ? 0 : count);
    bytes_taken_ = 0;
  }
  return buffer_[bytes_taken_++];
}

std::optional<wchar_t> MessageReader::read_character() {
  constexpr auto kInvalid = static_cast<size_t>(-1);
  constexpr auto kIncomplete = static_cast<size_t>(-2);
  std::mbstate_t state{};
  wchar_t character = 0;
  while (const std::optional<char> byte = read_byte()) {
    const size_t status = std::mbrtowc(&character, &*byte, 1, &state);
    if (status != kIncomplete) return status == kInvalid ? L'\uFFFD' : character;
  }
  return std::nullopt;
}

std::optional<std::string> MessageReader::read_plain_line() {
  std::optional<char> byte = read_byte();
  for (; byte && *byte != '\n'; byte = read_byte()) partial_line_ += *byte;
  if (!byte && (!has_ended_ || partial_line_.empty())) return std::nullopt;
  std::string line = std::exchange(partial_line_, "");
  if (line.starts_with(kUtf8Mark)) line.erase(0, kUtf8Mark.size());
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

std::optional<std::string> MessageReader::read_edited_line() {
  el_set(editor_.get(), EL_PREP_TERM, 1);  // Before the prompt shows, or the terminal would edit the first keys itself.
  int count = 0;
  const char* const typed = el_gets(editor_.get(), &count);
  if (typed == nullptr || count <= 0 || is_interrupted()) return std::nullopt;
  std::string line = typed;
  if (line.ends_with('\n')) line.pop_back();
  HistEvent event;
  if (!trimmed(line).empty()) history(history_.get(), &event, H_ENTER, line.c_str());
  return line;
}

std::optional<std::string> MessageReader::read() {
  const auto show = [&](const char* text) {
    if (is_interactive()) std::fputs(text, stderr);
  };
  std::string message;
  while (true) {
    forget_interrupt();
    prompt_ = message.empty() ? "> " : ". ";
    const std::optional<std::string> line = is_interactive() ? read_edited_line() : read_plain_line();
    if (!line && !is_interrupted()) {
      show("\n");
      return std::nullopt;
    }
    message += line.value_or("");
    if (!line) {
      show("\nPress Ctrl-D to end the chat.\n");
      message.clear();
    } else if (is_interactive() && line->ends_with('\\')) {
      message.back() = '\n';
    } else if (trimmed(message).empty()) {
      message.clear();
    } else {
      return message;
    }
  }
}

}  // namespace nybble::cli
