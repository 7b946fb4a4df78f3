#include <fmt/format.h>

#include "commands.h"
#include "tasks/reranker.h"
#include "tasks/text_lines.h"
#include "terminal.h"

namespace nybble::cli {

void rerank(const Request& request) {
  const std::vector<std::string> lines = read_lines(map_file(request.file));
  const ModelSource source = open_source(request);
  const tasks::Reranker reranker(source, [&] { return compile_model(request, source); });
  const Ranking ranking = reranker.rerank(request.prompt.value(), lines);
  const std::vector<size_t> truncated_lines = report_truncation(ranking.truncated, reranker.most_tokens());
  if (request.json) return print_json({{"scores", ranking.scores}, {"truncated_lines", truncated_lines}});

  for (const size_t index : tasks::best_first(ranking.scores))
    fmt::print("{:9.4f}  {}\n", ranking.scores[index], printable(lines[index]));
}

}  // namespace nybble::cli
