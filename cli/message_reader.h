#pragma once

#include <histedit.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace nybble::cli {

// Reads standard input a message at a time.
class MessageReader {
 public:
  MessageReader();
  MessageReader(const MessageReader&) = delete;
  MessageReader& operator=(const MessageReader&) = delete;

  bool is_interactive() const { return editor_ != nullptr; }

  // The next line that is not blank, or nothing at the end of the input. On a terminal it shows a prompt, lines can be
  // edited and recalled, a backslash at the end of one continues the message, and Ctrl-C drops what was typed.
  std::optional<std::string> read();

 private:
  static MessageReader& of(EditLine* editor);

  // These give nothing at the end of the input, or at Ctrl-C.
  std::optional<char> read_byte();
  std::optional<wchar_t> read_character();
  std::optional<std::string> read_plain_line();
  std::optional<std::string> read_edited_line();

  std::unique_ptr<History, decltype(&history_end)> history_ = {nullptr, history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor_ = {nullptr, el_end};
  std::string prompt_;
  std::string buffer_;
  size_t bytes_taken_ = 0;
  bool has_ended_ = false;
  std::string partial_line_;
};

}  // namespace nybble::cli
