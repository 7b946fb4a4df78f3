// A graph that is compiled for the device under test.
#pragma once

#include "compile/random_graph.h"
#include "gpu/test_device.h"
#include "runtime/device/device_platform.h"
#include "support/files.h"

namespace nybble::test {

class OnDevice {
 public:
  explicit OnDevice(const Graph& graph, const std::string& limits = "", Options options = {})
      : options_(std::move(options)),
        chain_(options_, {}, device_under_test(limits)),
        program_(compile(graph, {options_, chain_.backends()})),
        platform_(options_, *chain_.gpu(), chain_.backends(), {[] { return std::nullopt; }, [](std::string_view) {}}),
        runner_(program_, platform_, 1) {
    EXPECT_TRUE(platform_.load(program_));
    notices = program_.notices;
    options_.on_notice = [this](const std::string& notice) { notices.push_back(notice); };
  }

  std::vector<NamedTensor> run(const std::vector<NamedTensor>& inputs) { return runner_.run(inputs); }
  // With one size for all the symbols.
  BoundSegment bound(int64_t size = 0) {
    return platform_.bind(program_, program_.plan, 0, std::vector<int64_t>(program_.symbol_count, size), 1);
  }

  // Such as "conv:device relu:host".
  std::string sides() {
    std::string text;
    for (const BoundStep& step : bound().steps)
      text += fmt::format("{}{}:{}", text.empty() ? "" : " ", name_of(step.step->op),
                          step.is_on_device() ? "device" : "host");
    return text;
  }

  std::vector<std::string> notices;

 private:
  Options options_;
  runtime::BackendChain chain_;
  Program program_;
  runtime::DevicePlatform platform_;
  runtime::Runner runner_;
};

// As for the CPU's random graphs.
constexpr float kGraphTolerance = 1e-4f;

inline void expect_as_written(OnDevice& device, const Graph& graph, const std::vector<NamedTensor>& inputs,
                              float tolerance = kGraphTolerance) {
  const std::vector<NamedTensor> want = run_as_written(graph, inputs);
  for (int run = 0; run < 3; ++run) {  // A launch list, and then a command buffer.
    const std::vector<NamedTensor> got = device.run(inputs);
    for (size_t i = 0; i < want.size(); ++i)
      ASSERT_LE(relative_error(got[i].tensor, want[i].tensor), tolerance) << want[i].name;
  }
}

}  // namespace nybble::test
