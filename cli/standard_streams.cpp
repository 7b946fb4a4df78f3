#include "standard_streams.h"

#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

namespace nybble::cli {

void occupy_closed_streams() {
  // `open` gives the lowest number that is free.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDOUT_FILENO ? O_RDONLY : O_WRONLY);
  }
}

void resolve_standard_input(Request& request) {
  int readers = 0;
  const auto resolve = [&](std::string& path, bool may_be_named) {
    if (path != "-" && !(may_be_named && path.ends_with("=-"))) return;
    path.replace(path.size() - 1, 1, kStandardInput);
    ++readers;
  };
  for (std::string* path : {&request.model, &request.baseline, &request.file, &request.labels, &request.messages,
                            &request.tools, &request.options.calibrate}) {
    resolve(*path, /*may_be_named=*/false);
  }
  for (std::string& input : request.inputs) resolve(input, /*may_be_named=*/true);
  if (readers > 1) throw CLI::ValidationError("-", "standard input can be read only once. Name files for the others");
}

}  // namespace nybble::cli
