#include "conformance/subject.h"

#include <cmath>

#include "base/error.h"

namespace nybble::conformance {

void Subject::expect(bool holds, std::string_view otherwise) {
  if (holds) return;
  std::string message;
  for (const std::string& note : notes_) message += note.empty() ? "" : note + ": ";
  options_.on_failure(message.append(otherwise));
}

void Subject::expect_close(const Tensor& got, const Tensor& want, const Bound& bound) {
  const std::string found = difference(got, want, bound);
  expect(found.empty(), found);
}

void Subject::expect_matches_reference(const Case& test, double relative, double absolute, double roundings) {
  const std::vector<Tensor> want = run_reference(test);
  for_each_method(test, [&](const MethodResult& result) {
    for (size_t i = 0; i < want.size(); ++i) {
      const Note note(*this, want.size() > 1 ? fmt::format("output {}", i) : "");
      expect_close(result.outputs.at(i), want[i], [&](int64_t, double value) {
        return relative * std::abs(value) + absolute + roundings * result.rounding;
      });
    }
  });
}

void Subject::expect_matches_reference_if_offered(const Case& test) {
  if (is_offered(test)) expect_matches_reference(test);
}

void Subject::expect_error(const std::function<void()>& run, std::string_view text) {
  std::string message = "no error";
  try {
    run();
  } catch (const Error& error) {
    message = error.what();
  }
  expect(message.find(text) != std::string::npos, fmt::format("'{}' should say '{}'", message, text));
}

void Subject::expect_refusal(const Case& test, std::string_view text) {
  expect_error([&] { run_reference(test); }, text);
  expect_error([&] { for_each_method(test, [](const MethodResult&) {}); }, text);
}

}  // namespace nybble::conformance
