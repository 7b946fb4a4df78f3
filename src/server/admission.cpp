#include "server/admission.h"

#include "server/api_error.h"

namespace nybble::server {
namespace {

constexpr int64_t kMostAdmittedBytes = int64_t{128} << 20;

}  // namespace

void Admission::take(int64_t answers, int64_t bytes, int64_t own_answers) {
  const std::scoped_lock lock(mutex_);
  if (answers_ > own_answers && (answers_ + answers > most_answers_ || bytes_ + bytes > kMostAdmittedBytes))
    throw ApiError(429, "the server's queue is full. Try again in a moment.", "rate_limit_exceeded");
  answers_ += answers;
  bytes_ += bytes;
}

int64_t Admission::answers() const {
  const std::scoped_lock lock(mutex_);
  return answers_;
}

Admission::Place::Place(Admission& admission, int64_t bytes) : admission_(admission), bytes_(bytes) {
  admission_.take(1, bytes, 0);
}

Admission::Place::~Place() {
  const std::scoped_lock lock(admission_.mutex_);
  admission_.answers_ -= answers_;
  admission_.bytes_ -= bytes_;
}

void Admission::Place::widen_to(int64_t answers) {
  if (answers <= answers_) return;
  admission_.take(answers - answers_, 0, answers_);
  answers_ = answers;
}

}  // namespace nybble::server
