// The keyboard and the streamed text of generate and chat.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace nybble::cli {

// From now on Ctrl-C only sets a flag.
void catch_interrupts();
bool is_interrupted();
void forget_interrupt();
// If the flag is set, ends the process as Ctrl-C would have, so that a script that called it stops too.
void end_if_interrupted();

// Writes to stdout at once. A terminal gets control characters escaped, so that a model cannot drive it.
void stream_text(std::string_view text);
// Throws if anything could not be written to standard output.
void flush_output();
bool streams_to_terminal();

// Reads stdin a message at a time.
class MessageReader {
 public:
  MessageReader();

  bool is_interactive() const { return is_interactive_; }

  // The next line that is not blank, or nothing at the end of the input. On a terminal it shows a prompt, a backslash
  // at the end of a line continues the message, and Ctrl-C drops what was typed.
  std::optional<std::string> read();

 private:
  enum class Event : uint8_t { line, interrupt, end };

  Event read_line(std::string& line);

  bool is_interactive_;
  bool has_ended_ = false;
  std::string pending_;
};

}  // namespace nybble::cli
