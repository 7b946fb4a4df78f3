#pragma once

#include <memory>
#include <vector>

#include "generate/stream.h"
#include "server/reply.h"

namespace nybble::server {

// What a route has read from a request.
struct GenerationOrder {
  std::vector<generate::Prompt> prompts;
  GenerateOptions options;
  int64_t choices = 1;  // For each prompt.
  bool is_streamed = false;
};

// One request's answers on their way to its client. Once it is made, it is for its runner's thread.
class GenerationJob {
 public:
  // Throws if the order does not suit the request's model, or if there is no room for it.
  GenerationJob(RequestPointer request, GenerationOrder order, std::unique_ptr<Reply> reply);

  // Adds up to `room` of those that have not ended, the earliest first.
  void add_open_streams(std::vector<generate::Stream*>& streams, size_t room);
  // After a step: takes the new pieces, and sends what is due.
  void deliver();
  // Within a handler.
  void fail();
  bool has_ended() const { return has_ended_ || request_->exchange->is_abandoned(); }

 private:
  void on_piece(int64_t answer, const Generation& piece);
  void finish();

  RequestPointer request_;
  std::unique_ptr<Reply> reply_;
  bool is_streamed_;
  std::vector<std::unique_ptr<generate::Stream>> streams_;
  size_t started_ = 0;
  bool has_first_piece_ = false;
  bool has_ended_ = false;
  std::string events_;
};

// Makes the job, and hands it to the model's runner.
void start_generation(const RequestPointer& request, GenerationOrder order, std::unique_ptr<Reply> reply);

}  // namespace nybble::server
