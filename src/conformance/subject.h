// A backend that is being checked against the reference, by the tests or by `nybble devices --check`.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "conformance/cases.h"

namespace nybble::cpu {
struct Routines;
}

namespace nybble::conformance {

struct MethodResult {
  std::string_view method;  // On a GPU, the kernel.
  std::vector<Tensor> outputs;
  const cpu::Routines* routines = nullptr;  // On the CPU.
  double rounding = 0;                      // The relative error with which a matrix unit took its operands.
};

using ResultCheck = std::function<void(const MethodResult&)>;

class Subject {
 public:
  struct Options {
    // Only a fixed part of the longer tables is run.
    bool is_sample = false;
    std::function<void(const std::string&)> on_failure;
  };

  explicit Subject(Options options) : options_(std::move(options)) {}
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  virtual ~Subject() = default;

  // Calls `check` for each way that the backend has to run the case, and fails if there is none.
  virtual void for_each_method(const Case& test, const ResultCheck& check) = 0;
  virtual bool is_offered(const Case& test) = 0;
  // On a GPU, the relative error of so many units in the last place. Its sums are fp32 throughout, and its divisions,
  // roots and C functions are only as exact as OpenCL requires.
  virtual double gpu_ulps(double /*count*/) const { return 0; }
  virtual bool flushes_subnormals() const { return false; }
  virtual void begin_suite() {}

  bool is_sample() const { return options_.is_sample; }
  // Of a kernel on a case.
  int64_t runs() const { return runs_; }

  void expect(bool holds, std::string_view otherwise);
  void expect_close(const Tensor& got, const Tensor& want, const Bound& bound);
  // Every method's outputs are within `relative` of the reference's size, plus `absolute`. One that rounds its
  // operands for a matrix unit also gets `roundings` times that error.
  void expect_matches_reference(const Case& test, double relative = 0, double absolute = 0, double roundings = 0);
  // For the rarer types, which a backend may leave to another.
  void expect_matches_reference_if_offered(const Case& test);
  // It throws an Error whose message has this text.
  void expect_error(const std::function<void()>& run, std::string_view text);
  // So does running the case, on the reference too.
  void expect_refusal(const Case& test, std::string_view text);

  // Failures say this while it lives.
  class Note {
   public:
    Note(Subject& subject, std::string_view text) : notes_(subject.notes_) { notes_.emplace_back(text); }
    Note(const Note&) = delete;
    Note& operator=(const Note&) = delete;
    ~Note() { notes_.pop_back(); }

   private:
    std::vector<std::string>& notes_;
  };

 protected:
  void count_run() { ++runs_; }

 private:
  Options options_;
  std::vector<std::string> notes_;
  int64_t runs_ = 0;
};

using Note = Subject::Note;

template <class Of>
struct SuiteOf {
  const char* group;
  const char* name;
  void (*run)(Of&);
};
using Suite = SuiteOf<Subject>;

}  // namespace nybble::conformance
