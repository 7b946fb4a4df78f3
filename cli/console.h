// Ctrl-C, and the streamed text of generate and chat.
#pragma once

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

}  // namespace nybble::cli
