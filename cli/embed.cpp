#include <fmt/format.h>
#include <unistd.h>

#include "base/atomic_file.h"
#include "base/output_guard.h"
#include "commands.h"
#include "formats/npy.h"
#include "measure/timing.h"
#include "tasks/embedder.h"
#include "tasks/text_lines.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

Embeddings embed_with_progress(const tasks::Embedder& embedder, const std::vector<std::string>& lines) {
  constexpr double kRedrawMs = 200;
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  Clock::time_point last_drawn = Clock::now();
  Embeddings embeddings = embedder.embed(lines, [&](size_t done) {
    if (!is_terminal || milliseconds_since(last_drawn) < kRedrawMs) return;
    last_drawn = Clock::now();
    fmt::print(stderr, "\r\033[K{} of {} lines", done, lines.size());
  });
  if (is_terminal) fmt::print(stderr, "\r\033[K");
  return embeddings;
}

}  // namespace

void embed(const Request& request) {
  const OutputGuard guard(request.output);
  const std::vector<std::string> lines =
      request.prompt ? std::vector{*request.prompt} : read_lines(map_file(request.file));
  std::optional<AtomicFile> output;
  if (!request.output.empty()) output.emplace(request.output);
  const ModelSource source = open_source(request);
  const tasks::Embedder embedder(source, request.embedding, [&] { return compile_model(request, source); });
  if (embedder.assumes_pooling())
    print_note(fmt::format("{} names no pooling, so the mean is taken; --pooling chooses.", source.name));

  const auto [vectors, truncated] = embed_with_progress(embedder, lines);
  const std::vector<size_t> truncated_lines = report_truncation(truncated, embedder.most_tokens());

  JsonObject result = {{"shape", vectors.shape()},
                       {"max_tokens", embedder.most_tokens()},
                       {"truncated", truncated.size()},
                       {"truncated_lines", truncated_lines}};
  if (output) {
    output->write(npy_header(vectors.dtype(), vectors.shape()));
    output->write(std::span(vectors.data(), vectors.byte_size()));
    output->commit();
  } else {
    result["vectors"] = JsonObject::array();
    for (size_t line = 0; line < lines.size(); ++line) {
      const std::span<const float> vector =
          vectors.values<float>().subspan(line * embedder.dimensions(), embedder.dimensions());
      if (request.json) {
        result["vectors"].push_back(std::vector(vector.begin(), vector.end()));
      } else {
        fmt::print("{}\n", fmt::join(vector, " "));
      }
    }
  }
  if (request.json) print_json(result);
}

}  // namespace nybble::cli
