// Races the GPU backend's float GEMM and convolution against CLBlast's on one OpenCL device, and checks that their
// answers agree. Each side has its operands on the device in its own layout, and is timed from the launch to the end of
// the wait.
//
//   nybble_clblast_race [--only TEXT] [--bits N] [--every]
//
// --every lists each of our kernels beside its estimate. With --bits, our weights are quantised, and CLBlast gets what
// they stand for.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <random>

#include "base/error.h"
#include "base/shape.h"
#include "gpu/backend.h"
#include "gpu/devices.h"
#include "quant/quantize.h"

namespace nybble {
namespace {

// A product has no taps, and `side` rows. A convolution keeps its size but for the stride.
struct Layer {
  const char* name;
  int64_t side;
  int64_t channels;
  int64_t outputs;
  int64_t taps = 0;
  int64_t stride = 1;

  bool is_product() const { return taps == 0; }
  int64_t all_taps() const { return std::max<int64_t>(taps * taps, 1); }
  int64_t output_side() const { return divide_up(side, stride); }
  int64_t input_pixels() const { return is_product() ? side : side * side; }
  int64_t output_pixels() const { return is_product() ? side : output_side() * output_side(); }
  double flops() const { return 2.0 * static_cast<double>(output_pixels() * outputs * channels * all_taps()); }
};

constexpr Layer kLayers[] = {
    {"gemm 1x2048x2048", 1, 2048, 2048},           {"gemm 16x2048x2048", 16, 2048, 2048},
    {"gemm 128x384x1536", 128, 384, 1536},         {"gemm 512x512x512", 512, 512, 512},
    {"gemm 1024x1024x1024", 1024, 1024, 1024},     {"conv 7x7/2 224 3-64", 224, 3, 64, 7, 2},
    {"conv 1x1 56 64-256", 56, 64, 256, 1},        {"conv 3x3 56 64-64", 56, 64, 64, 3},
    {"conv 3x3/2 28 128-256", 28, 128, 256, 3, 2}, {"conv 3x3 14 256-256", 14, 256, 256, 3},
    {"conv 3x3 7 512-512", 7, 512, 512, 3},
};

Tensor random_tensor(int64_t count, uint32_t seed) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Tensor tensor = Tensor::zeros(DType::float32, {count});
  for (float& value : tensor.mutable_values<float>()) value = uniform(generator);
  return tensor;
}

// [count][rows][columns] to [count][columns][rows].
std::vector<float> transposed(std::span<const float> values, int64_t rows, int64_t columns) {
  std::vector<float> result(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t within = i % (rows * columns);
    result[i - within + within % columns * rows + within / columns] = values[i];
  }
  return result;
}

// Median milliseconds of each, in turns.
std::vector<double> race(const std::vector<std::function<void()>>& runs, int rounds) {
  using Clock = std::chrono::steady_clock;
  std::vector<std::vector<double>> times(runs.size());
  for (int round = -1; round < rounds; ++round) {
    for (size_t i = 0; i < runs.size(); ++i) {
      const Clock::time_point start = Clock::now();
      runs[i]();
      if (round >= 0) times[i].push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& each : times) {
    std::ranges::sort(each);
    medians.push_back(each[each.size() / 2]);
  }
  return medians;
}

cl_device_id opencl_device_named(const std::string& name) {
  std::array<cl_platform_id, 16> platforms = {};
  clGetPlatformIDs(platforms.size(), platforms.data(), nullptr);
  for (cl_platform_id platform : platforms) {
    std::array<cl_device_id, 16> devices = {};
    if (platform != nullptr) clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, devices.size(), devices.data(), nullptr);
    for (cl_device_id device : devices) {
      std::array<char, 256> text = {};
      if (device != nullptr) clGetDeviceInfo(device, CL_DEVICE_NAME, text.size() - 1, text.data(), nullptr);
      if (std::string_view(text.data()).starts_with(name)) return device;
    }
  }
  fail("CLBlast cannot find {}", name);
}

// It lives as long as the process, and frees only its buffers.
class Peer {
 public:
  explicit Peer(cl_device_id device)
      : context_(clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr)),
        queue_(clCreateCommandQueue(context_, device, 0, nullptr)) {}

  // x is [pixels][channels], and the weights [outputs][taps][channels].
  void load(const Layer& layer, std::span<const float> x, std::span<const float> weights) {
    layer_ = layer;
    x_ = buffer_of(layer.is_product() ? std::vector(x.begin(), x.end())
                                      : transposed(x, layer.input_pixels(), layer.channels));
    weights_ = buffer_of(transposed(weights, layer.all_taps(), layer.channels));
    turned_weights_ = buffer_of(transposed(weights, layer.outputs, layer.channels * layer.all_taps()));
    y_ = buffer_of(std::vector<float>(layer.output_pixels() * layer.outputs));
  }

  // Every routine that it has for the layer. The fastest counts.
  std::vector<std::function<void()>> runs() {
    if (!layer_.is_product()) return {[this] { convolve(); }};
    std::vector<std::function<void()>> all = {[this] { multiply(false); }, [this] { multiply(true); }};
    if (layer_.side == 1) all.emplace_back([this] { multiply_vector(); });
    return all;
  }

  std::vector<float> result() const {
    std::vector<float> y(layer_.output_pixels() * layer_.outputs);
    clEnqueueReadBuffer(queue_, y_.get(), CL_TRUE, 0, y.size() * sizeof(float), y.data(), 0, nullptr, nullptr);
    return layer_.is_product() ? y : transposed(y, layer_.outputs, layer_.output_pixels());
  }

 private:
  using Buffer = std::shared_ptr<std::remove_pointer_t<cl_mem>>;

  Buffer buffer_of(std::vector<float> values) const {
    return {clCreateBuffer(context_, CL_MEM_COPY_HOST_PTR, values.size() * sizeof(float), values.data(), nullptr),
            clReleaseMemObject};
  }

  void wait(CLBlastStatusCode status) const {
    if (status != CLBlastSuccess || clFinish(queue_) != CL_SUCCESS)
      fail("CLBlast failed with {}", static_cast<int>(status));
  }

  void multiply(bool is_turned) {
    const Layer& l = layer_;
    wait(CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, is_turned ? CLBlastTransposeNo : CLBlastTransposeYes,
                      l.side, l.outputs, l.channels, 1, x_.get(), 0, l.channels,
                      (is_turned ? turned_weights_ : weights_).get(), 0, is_turned ? l.outputs : l.channels, 0,
                      y_.get(), 0, l.outputs, &queue_, nullptr));
  }

  void multiply_vector() {
    wait(CLBlastSgemv(CLBlastLayoutRowMajor, CLBlastTransposeNo, layer_.outputs, layer_.channels, 1, weights_.get(), 0,
                      layer_.channels, x_.get(), 0, 1, 0, y_.get(), 0, 1, &queue_, nullptr));
  }

  void convolve() {
    const Layer& l = layer_;
    wait(CLBlastSconvgemm(CLBlastKernelModeCrossCorrelation, l.channels, l.side, l.side, l.taps, l.taps, l.taps / 2,
                          l.taps / 2, l.stride, l.stride, 1, 1, l.outputs, 1, x_.get(), 0, weights_.get(), 0, y_.get(),
                          0, &queue_, nullptr));
  }

  cl_context context_;
  cl_command_queue queue_;
  Layer layer_ = {};
  Buffer x_;
  Buffer weights_;
  Buffer turned_weights_;
  Buffer y_;
};

Problem problem_for(const Layer& layer) {
  const auto operand = [](const Shape& shape) { return Operand{true, DType::float32, shape, element_count(shape)}; };
  if (layer.is_product())
    return {Conv{}, {operand({layer.side, layer.channels})}, {operand({layer.side, layer.outputs})}};
  const Dims pads = {layer.taps / 2, layer.taps / 2};
  return {Conv{{{layer.taps, layer.taps}, {layer.stride, layer.stride}, {1, 1}, pads, pads}},
          {operand({1, layer.side, layer.side, layer.channels})},
          {operand({1, layer.output_side(), layer.output_side(), layer.outputs})}};
}

// Each of our kernels for a layer, ready to run, the estimate's first.
class Entrants {
 public:
  Entrants(const gpu::GpuBackend& backend, const Layer& layer, const Tensor& x, const Weights& weights, size_t most)
      : queue_(backend.device().make_queue(false)) {
    const auto allocate = [&](int64_t bytes) { return gpu::Region::whole(backend.device().allocate(bytes)); };
    Problem problem = problem_for(layer);
    Step step = {.op = problem.op, .weights = weights.format};
    const PackedWeights packed = backend.pack(step, weights, 1);
    problem.weights = step.weights = packed.format;
    y_ = allocate(problem.outputs[0].size * 4);
    gpu::StepRegions regions = {{allocate(x.size() * 4)}, {y_}, backend.upload(step, packed.memory)};
    queue_->write(regions.inputs[0], x.data());

    for (const gpu::Candidate& candidate :
         gpu::ranked_candidates(gpu::method_named("conv"), problem, backend.target())) {
      const auto launch = names.size() < most ? backend.make_launch(candidate, problem) : nullptr;
      if (!launch) continue;
      regions.scratch = allocate(launch->scratch_bytes());
      regions.derived = launch->copy_bytes() > 0 ? allocate(launch->copy_bytes()) : gpu::Region();
      if (launch->copy_bytes() > 0) queue_->run(launch->deriving_calls(regions));
      std::vector<gpu::Call> calls;
      launch->add_calls(regions, calls);
      gpu::Recording* const recording = recordings_.emplace_back(queue_->make_recording(true)).get();
      recording->update(calls);
      runs.emplace_back([this, recording] {
        recording->replay();
        queue_->finish();
      });
      names.push_back(candidate.variant().kernel);
      const gpu::Request request = {problem, backend.target(), candidate.kernel->tile, candidate.group_size,
                                    candidate.images};
      estimates.push_back(candidate.kernel->cost(request) / 1e6);
    }
  }

  void check(size_t index, std::span<const float> expected) const {
    std::vector<float> y(expected.size(), NAN);
    queue_->write(y_, std::as_bytes(std::span(y)).data());
    runs[index]();
    queue_->read(std::as_writable_bytes(std::span(y)).data(), y_);
    queue_->finish();
    const float bound = 1e-4f * std::ranges::max(expected);
    if (!std::ranges::equal(y, expected, [bound](float a, float b) { return std::abs(a - b) <= bound; }))
      fail("{} does not agree with CLBlast", names[index]);
  }

  std::vector<std::function<void()>> runs;
  std::vector<std::string> names;
  std::vector<double> estimates;

 private:
  std::unique_ptr<gpu::Queue> queue_;
  std::vector<std::unique_ptr<gpu::Recording>> recordings_;
  gpu::Region y_;
};

void race_layer(const gpu::GpuBackend& backend, Peer& peer, const Layer& layer, int bits, bool shows_every) {
  constexpr size_t kTunedAmong = 4;  // As `--tune quick`.
  constexpr int kRounds = 7;
  const WeightShape shape = {layer.outputs, layer.all_taps(), layer.channels};
  Weights weights = Weights::from_floats(random_tensor(shape.size(), 1), shape);
  if (bits != 0) weights = quantize(weights, {bits, layer.channels < 32 ? kWholeRow : 32}, 1);
  std::vector<float> values(shape.size());
  for (int64_t row = 0; row < shape.rows; ++row) {
    const std::span line = std::span(values).subspan(row * shape.depth(), shape.depth());
    weights.read_row(row, line);
    for (float& value : line) value *= weights.row_factor(row);
  }
  const Tensor x = random_tensor(layer.input_pixels() * layer.channels, 2);
  peer.load(layer, x.values<float>(), values);
  const Entrants ours(backend, layer, x, weights, shows_every ? SIZE_MAX : kTunedAmong);

  const std::vector<double> heats = race(ours.runs, kRounds);
  const size_t best = std::ranges::min_element(heats) - heats.begin();
  std::vector<std::function<void()>> finalists = {ours.runs[0], ours.runs[best]};
  std::ranges::copy(peer.runs(), std::back_inserter(finalists));
  const std::vector<double> times = race(finalists, shows_every ? 1 : kRounds);
  const std::vector<float> expected = peer.result();
  for (size_t i = 0; i < ours.runs.size(); ++i) ours.check(i, expected);

  const double peer_time = std::ranges::min(std::span(times).subspan(2));
  const auto gigaflops = [&](double milliseconds) { return layer.flops() / milliseconds / 1e6; };
  fmt::print("{:24}{:9.1f}{:9.1f}{:9.1f}{:8.2f}x{:8.2f}x  {}\n", layer.name, gigaflops(peer_time), gigaflops(times[0]),
             gigaflops(times[1]), peer_time / times[0], peer_time / times[1], ours.names[best]);
  for (size_t i = 0; shows_every && i < heats.size(); ++i)
    fmt::print("    {:36}{:9.3f} ms, estimated {:.3f}\n", ours.names[i], heats[i], ours.estimates[i]);
  std::fflush(stdout);
}

int run_races(int argc, char** argv) {
  std::string only;
  int bits = 0;
  bool shows_every = false;
  for (int i = 1; i < argc; ++i) {
    const std::string_view option = argv[i];
    if (option == "--every") {
      shows_every = true;
    } else if (option == "--only" && i + 1 < argc) {
      only = argv[++i];
    } else if (option == "--bits" && i + 1 < argc && std::ranges::count(kCodeWidths, std::atoi(argv[i + 1])) > 0) {
      bits = std::atoi(argv[++i]);
    } else {
      fail("Usage: {} [--only TEXT] [--bits N] [--every]", argv[0]);
    }
  }

  const gpu::GpuBackend backend(gpu::open_device(*gpu::find_driver("opencl")), Precision::normal, MemoryMode::normal);
  const gpu::DeviceInfo& info = backend.device().info();
  Peer peer(opencl_device_named(info.name));
  fmt::print("{}{}; {}\n", info.name, info.is_cpu ? " (a CPU)" : "", info.driver);
  fmt::print("{:24}{:>9}{:>9}{:>9}{:>9}{:>9}\n", "GFLOP/s", "CLBlast", "untuned", "tuned", "untuned", "tuned");
  for (const Layer& layer : kLayers) {
    if (std::string_view(layer.name).find(only) != std::string_view::npos)
      race_layer(backend, peer, layer, bits, shows_every);
  }
  return 0;
}

}  // namespace
}  // namespace nybble

int main(int argc, char** argv) try { return nybble::run_races(argc, argv); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
