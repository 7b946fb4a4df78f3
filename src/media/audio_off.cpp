#include "base/error.h"
#include "media/audio.h"

namespace nybble {
namespace {

[[noreturn]] void refuse_audio() {
  fail("this build of nybble reads no audio files, and does not resample. Build it with -DNYBBLE_AUDIO=ON.");
}

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param)
std::unique_ptr<SoundSource> open_sound_file(Blob /*file*/) { refuse_audio(); }

std::unique_ptr<SoundSource> resampled(std::unique_ptr<SoundSource> /*source*/, int64_t /*rate*/) { refuse_audio(); }
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace nybble
