#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "gpu/drivers/opencl/objects.h"
#include "gpu/drivers/shared_library.h"

namespace nybble::gpu::opencl {
namespace {

Owned<cl_mem> make_image(const Context& context, cl_mem buffer, Texel texel, int64_t width) {
  constexpr cl_channel_type kChannelTypes[] = {0, CL_FLOAT, CL_HALF_FLOAT, CL_UNSIGNED_INT32};
  const cl_image_format format = {CL_RGBA, kChannelTypes[static_cast<size_t>(texel)]};
  cl_image_desc description = {CL_MEM_OBJECT_IMAGE1D_BUFFER};
  description.image_width = width;
  description.buffer = buffer;
  return create("make an image", api().clCreateImage, context.handle.get(), CL_MEM_READ_ONLY, &format, &description,
                nullptr);
}

// A region as a kernel's argument. OpenCL has no pointer arithmetic on the host, so a part of a buffer is a sub-buffer.
class View {
 public:
  View(const Context& context, const Region& region) : memory_(region.memory) {
    if (!memory_ || region.bytes == 0) return;
    argument_ = Buffer::handle_of(region);
    if (region.bytes != memory_->bytes()) {
      const cl_buffer_region span = {static_cast<size_t>(region.offset), static_cast<size_t>(region.bytes)};
      part_ = create("divide a buffer", api().clCreateSubBuffer, argument_, 0, CL_BUFFER_CREATE_TYPE_REGION, &span);
      argument_ = part_.get();
    }
    if (region.texel == Texel::none) return;
    const int64_t texel_bytes = region.texel == Texel::float16 ? 8 : 16;
    try {
      image_ = make_image(context, argument_, region.texel, region.bytes / texel_bytes);
    } catch (const DeviceError&) {
      // PoCL makes no image of a sub-buffer. It gets one that starts with the buffer.
      if (!part_ || region.texel == Texel::uint32) throw;
      first_texel_ = static_cast<cl_int>(region.offset / texel_bytes);
      image_ = make_image(context, Buffer::handle_of(region), region.texel, first_texel_ + region.bytes / texel_bytes);
    }
    argument_ = image_.get();
  }

  cl_mem argument() const { return argument_; }
  cl_int first_texel() const { return first_texel_; }

 private:
  std::shared_ptr<const Memory> memory_;
  Owned<cl_mem> part_;
  Owned<cl_mem> image_;
  cl_mem argument_ = nullptr;
  cl_int first_texel_ = 0;
};

// A call whose kernel has its arguments set.
struct Prepared {
  Call call;
  std::vector<std::shared_ptr<const View>> views;
  Owned<cl_kernel> kernel;

  size_t local_size() const { return call.group_size; }
  size_t global_size() const { return call.groups * call.group_size; }
};

class OpenClRecording final : public Recording {
 public:
  OpenClRecording(const Context& context, cl_command_queue queue, const uint64_t& finishes, bool uses_command_buffer)
      : context_(context), queue_(queue), finishes_(finishes), uses_command_buffer_(uses_command_buffer) {}
  OpenClRecording(const OpenClRecording&) = delete;
  OpenClRecording& operator=(const OpenClRecording&) = delete;
  ~OpenClRecording() override { drop_command_buffer(); }

  void update(std::span<const Call> calls) override {
    if (std::ranges::equal(calls, list_, {}, {}, &Prepared::call)) return;
    drop_command_buffer();
    replays_ = 0;
    try {
      list_.resize(calls.size());
      Views views;
      for (size_t i = 0; i < calls.size(); ++i) prepare(list_[i], calls[i], views);
    } catch (...) {
      list_.clear();
      throw;
    }
  }

  void replay() override {
    // What runs only once is not worth a command buffer.
    if (++replays_ == 2 && uses_command_buffer_ && !list_.empty()) record_command_buffer();
    // A command buffer cannot be queued while it is still pending.
    if (command_buffer_ != nullptr && std::exchange(queued_at_, finishes_) != finishes_) {
      return check(context_.command_buffers->enqueue(0, nullptr, command_buffer_, 0, nullptr, nullptr),
                   "replay its commands");
    }
    // Some drivers start nothing until they are flushed, and would idle while the rest is queued.
    constexpr size_t kLaunchesPerFlush = 32;
    for (size_t i = 0; i < list_.size(); ++i) {
      launch(list_[i], nullptr);
      if ((i + 1) % kLaunchesPerFlush == 0) check(api().clFlush(queue_), "start its work");
    }
  }

  double time() override {
    if (list_.empty()) return 0;
    std::vector<Owned<cl_event>> events;
    for (const Prepared& prepared : list_) {
      cl_event event = nullptr;
      launch(prepared, &event);
      events.emplace_back(event);
    }
    check(api().clFinish(queue_), "finish its work");
    const auto nanoseconds = [](const Owned<cl_event>& event, cl_profiling_info moment) {
      cl_ulong value = 0;
      check(api().clGetEventProfilingInfo(event.get(), moment, sizeof value, &value, nullptr), "time a kernel");
      return value;
    };
    return 1e-9 * static_cast<double>(nanoseconds(events.back(), CL_PROFILING_COMMAND_END) -
                                      nanoseconds(events.front(), CL_PROFILING_COMMAND_START));
  }

 private:
  // One view serves all uses of a region, so that a driver sees a kernel that works in place for what it is.
  using Views = std::map<std::tuple<const Memory*, int64_t, int64_t, Texel>, std::shared_ptr<const View>>;

  void prepare(Prepared& prepared, const Call& call, Views& views) const {
    if (prepared.call.code != call.code) prepared = {.kernel = static_cast<const Program&>(*call.code).make_kernel()};
    const auto set = [&](size_t index, size_t size, const void* value) {
      check(api().clSetKernelArg(prepared.kernel.get(), index, size, value), "take a kernel's argument");
    };
    prepared.views.resize(call.regions.size());
    size_t next = 0;
    for (size_t i = 0; i < call.regions.size(); ++i) {
      const Region& region = call.regions[i];
      // FLOAT_IMAGE in the prelude is two arguments.
      const bool is_float_image = region.texel == Texel::float32 || region.texel == Texel::float16;
      next += is_float_image ? 2 : 1;
      std::shared_ptr<const View>& view = views[{region.memory.get(), region.offset, region.bytes, region.texel}];
      if (prepared.views[i] && prepared.call.regions[i] == region) {
        view = prepared.views[i];
        continue;
      }
      if (!view) view = std::make_shared<View>(context_, region);
      const cl_int first_texel = view->first_texel();
      if (is_float_image) set(next - 2, sizeof first_texel, &first_texel);
      cl_mem argument = view->argument();
      set(next - 1, sizeof(cl_mem), static_cast<const void*>(&argument));
      prepared.views[i] = view;
    }
    if (prepared.call.params != call.params) set(next, call.params.size() * sizeof(int32_t), call.params.data());
    prepared.call = call;
  }

  void launch(const Prepared& prepared, cl_event* event) const {
    const size_t global = prepared.global_size();
    const size_t local = prepared.local_size();
    check(api().clEnqueueNDRangeKernel(queue_, prepared.kernel.get(), 1, nullptr, &global, &local, 0, nullptr, event),
          "launch a kernel");
  }

  // If the driver refuses any of this, the launch list serves.
  void record_command_buffer() {
    const CommandBufferApi& commands = *context_.command_buffers;
    cl_int status = CL_SUCCESS;
    command_buffer_ = commands.create(1, &queue_, nullptr, &status);
    cl_uint point = 0;
    for (size_t i = 0; i < list_.size() && status == CL_SUCCESS; ++i) {
      const size_t global = list_[i].global_size();
      const size_t local = list_[i].local_size();
      const cl_uint previous = point;
      status = commands.add_kernel(command_buffer_, nullptr, nullptr, list_[i].kernel.get(), 1, nullptr, &global,
                                   &local, i > 0 ? 1 : 0, i > 0 ? &previous : nullptr, &point, nullptr);
    }
    if (status != CL_SUCCESS || commands.finalize(command_buffer_) != CL_SUCCESS) drop_command_buffer();
  }

  void drop_command_buffer() noexcept {
    if (command_buffer_ != nullptr && !is_forked_child()) context_.command_buffers->release(command_buffer_);
    command_buffer_ = nullptr;
  }

  const Context& context_;
  cl_command_queue queue_;
  const uint64_t& finishes_;  // How often the queue has been waited for.
  bool uses_command_buffer_;
  std::vector<Prepared> list_;
  uint64_t replays_ = 0;
  CommandBufferApi::Handle command_buffer_ = nullptr;
  uint64_t queued_at_ = UINT64_MAX;
};

class OpenClQueue final : public Queue {
 public:
  OpenClQueue(const Context& context, bool is_timed)
      : context_(context),
        handle_(create("make a queue", api().clCreateCommandQueue, context.handle.get(), context.device.id,
                       is_timed ? CL_QUEUE_PROFILING_ENABLE : 0)) {}

  void write(const Region& target, const std::byte* source) override {
    if (target.bytes == 0) return;
    check(api().clEnqueueWriteBuffer(handle_.get(), Buffer::handle_of(target), CL_FALSE, target.offset, target.bytes,
                                     source, 0, nullptr, nullptr),
          "take a tensor");
  }

  void read(std::byte* target, const Region& source) override {
    if (source.bytes == 0) return;
    check(api().clEnqueueReadBuffer(handle_.get(), Buffer::handle_of(source), CL_FALSE, source.offset, source.bytes,
                                    target, 0, nullptr, nullptr),
          "give back a tensor");
  }

  void copy(const Region& target, const Region& source) override {
    NYBBLE_ASSERT(target.bytes == source.bytes);
    if (source.bytes == 0) return;
    check(api().clEnqueueCopyBuffer(handle_.get(), Buffer::handle_of(source), Buffer::handle_of(target), source.offset,
                                    target.offset, source.bytes, 0, nullptr, nullptr),
          "copy a buffer");
  }

  std::unique_ptr<Recording> make_recording(bool is_reused) override {
    return std::make_unique<OpenClRecording>(context_, handle_.get(), finishes_,
                                             is_reused && context_.command_buffers.has_value());
  }

  void finish() override {
    check(api().clFinish(handle_.get()), "finish its work");
    ++finishes_;
  }

 private:
  const Context& context_;
  Owned<cl_command_queue> handle_;
  uint64_t finishes_ = 0;
};

}  // namespace

std::unique_ptr<Queue> make_queue(const Context& context, bool is_timed) {
  return std::make_unique<OpenClQueue>(context, is_timed);
}

}  // namespace nybble::gpu::opencl
