#pragma once

#include <cstdint>
#include <mutex>

namespace nybble::server {

// Bounds the work that the server has accepted and not finished. Any thread may use it.
class Admission {
 public:
  // Holds room for one request until it is destroyed. Both throw a 429 if there is none.
  class Place {
   public:
    Place(Admission& admission, int64_t bytes);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

    // For a request that asks for several answers.
    void widen_to(int64_t answers);

   private:
    Admission& admission_;
    int64_t answers_ = 1;
    int64_t bytes_;
  };

  explicit Admission(int64_t most_answers) : most_answers_(most_answers) {}

  int64_t answers() const;

 private:
  // What is alone is always let in.
  void take(int64_t answers, int64_t bytes, int64_t own_answers);

  const int64_t most_answers_;
  mutable std::mutex mutex_;
  int64_t answers_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace nybble::server
