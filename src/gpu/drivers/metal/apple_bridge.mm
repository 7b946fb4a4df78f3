// Compiled with automatic reference counting.
#import <Metal/Metal.h>

#include "gpu/drivers/metal/bridge.h"

namespace nybble::gpu::metal {
namespace {

Handle retained(id object) {
  if (object == nil) return nullptr;
  return {(__bridge_retained void*)object, [](void* pointer) { CFRelease(pointer); }};
}

std::string text_of(NSString* text) { return text != nil ? text.UTF8String : "Metal gives no reason"; }

Buffer buffer_of(id<MTLBuffer> buffer) { return {retained(buffer), static_cast<std::byte*>(buffer.contents)}; }

void encode(id<MTLComputeCommandEncoder> encoder, const Command& command) {
  [encoder setComputePipelineState:(__bridge id<MTLComputePipelineState>)command.pipeline];
  NSUInteger index = 0;
  for (const Binding& binding : command.buffers)
    [encoder setBuffer:(__bridge id<MTLBuffer>)binding.buffer offset:binding.offset atIndex:index++];
  [encoder setBytes:command.params.data() length:command.params.size_bytes() atIndex:index];
  [encoder dispatchThreadgroups:MTLSizeMake(command.groups, 1, 1)
          threadsPerThreadgroup:MTLSizeMake(command.group_size, 1, 1)];
}

class AppleBridge final : public Bridge {
 public:
  explicit AppleBridge(id<MTLDevice> device) : device_(device) {}

  Facts facts() const override {
    @autoreleasepool {
      return {.name = text_of(device_.name),
              .system = "macOS " + text_of(NSProcessInfo.processInfo.operatingSystemVersionString),
              .largest_group = static_cast<int>(device_.maxThreadsPerThreadgroup.width),
              .local_bytes = static_cast<int64_t>(device_.maxThreadgroupMemoryLength),
              .largest_buffer = static_cast<int64_t>(device_.maxBufferLength),
              .memory_bytes = static_cast<int64_t>(device_.recommendedMaxWorkingSetSize),
              .has_unified_memory = static_cast<bool>(device_.hasUnifiedMemory)};
    }
  }

  bool supports(Family family) const override { return [device_ supportsFamily:static_cast<MTLGPUFamily>(family)]; }

  Buffer make_buffer(int64_t bytes) const override {
    @autoreleasepool {
      return buffer_of([device_ newBufferWithLength:bytes options:MTLResourceStorageModeShared]);
    }
  }

  Buffer wrap_pages(std::span<const std::byte> pages) const override {
    @autoreleasepool {
      return buffer_of([device_ newBufferWithBytesNoCopy:const_cast<std::byte*>(pages.data())
                                                  length:pages.size()
                                                 options:MTLResourceStorageModeShared
                                             deallocator:nil]);
    }
  }

  Pipeline make_pipeline(const std::string& text, const std::string& function, Language language) const override {
    @autoreleasepool {
      MTLCompileOptions* const options = [MTLCompileOptions new];
      options.languageVersion = static_cast<MTLLanguageVersion>(language);
      // Its successor, mathMode, needs macOS 15.
      options.fastMathEnabled = NO;
      NSError* error = nil;
      id<MTLLibrary> library = [device_ newLibraryWithSource:@(text.c_str()) options:options error:&error];
      id<MTLFunction> entry = [library newFunctionWithName:@(function.c_str())];
      id<MTLComputePipelineState> state =
          entry != nil ? [device_ newComputePipelineStateWithFunction:entry error:&error] : nil;
      if (state == nil) return {.log = text_of(error.localizedDescription)};
      return {retained(state), static_cast<int>(state.maxTotalThreadsPerThreadgroup),
              static_cast<int64_t>(state.staticThreadgroupMemoryLength)};
    }
  }

  Handle make_queue() const override {
    @autoreleasepool {
      return retained([device_ newCommandQueue]);
    }
  }

  Outcome run(void* queue, std::span<const Batch> batches) const override {
    @autoreleasepool {
      Outcome outcome;
      std::vector<id<MTLCommandBuffer>> committed;
      for (const Batch& batch : batches) {
        id<MTLCommandBuffer> buffer = [(__bridge id<MTLCommandQueue>)queue commandBuffer];
        // It is serial, and Metal orders the command buffers that share memory, so each dispatch sees what the last
        // wrote.
        id<MTLComputeCommandEncoder> encoder = [buffer computeCommandEncoder];
        if (encoder == nil) {
          outcome.failure = "Metal gave no command buffer";
          break;
        }
        for (const Command* command : batch) encode(encoder, *command);
        [encoder endEncoding];
        [buffer commit];
        committed.push_back(buffer);
      }
      for (id<MTLCommandBuffer> buffer : committed) {
        [buffer waitUntilCompleted];
        if (buffer.status != MTLCommandBufferStatusCompleted && outcome.failure.empty())
          outcome.failure = text_of(buffer.error.localizedDescription);
        outcome.seconds += buffer.GPUEndTime - buffer.GPUStartTime;
      }
      return outcome;
    }
  }

 private:
  id<MTLDevice> device_;
};

}  // namespace

std::vector<std::shared_ptr<const Bridge>> apple_bridges() {
  @autoreleasepool {
    std::vector<std::shared_ptr<const Bridge>> bridges;
    id<MTLDevice> usual = MTLCreateSystemDefaultDevice();
    for (id<MTLDevice> device in MTLCopyAllDevices()) {
      const bool is_usual = device.registryID == usual.registryID;
      bridges.insert(is_usual ? bridges.begin() : bridges.end(), std::make_shared<AppleBridge>(device));
    }
    return bridges;
  }
}

}  // namespace nybble::gpu::metal
