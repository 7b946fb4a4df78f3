#include <sndfile.h>

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "base/error.h"
#include "base/fork_safe_mutex.h"
#include "formats/bytes.h"
#include "formats/text.h"
#include "media/audio.h"

namespace nybble {
namespace {

constexpr std::string_view kAudioRemedy =
    "Convert it to WAV, FLAC, MP3, Ogg or Opus, as with `ffmpeg -i FILE out.flac`.";
// A program that writes to a pipe cannot know the size, and claims one near the largest.
constexpr uint64_t kLeastClaimOfStream = 0x7f00'0000;

class SoundFile final : public SoundSource {
 public:
  explicit SoundFile(Blob file) : file_(std::move(file)) {
    if (file_.bytes.empty()) fail("it is empty. Record or download it again.");
    SF_VIRTUAL_IO access = {length, seek, copy, nullptr, tell};
    SF_INFO info = {};
    {
      // A failure to open is kept in one place for the whole process.
      static ForkSafeMutex& mutex = *new ForkSafeMutex;
      const std::scoped_lock lock(mutex);
      sound_.reset(sf_open_virtual(&access, SFM_READ, &info, this));
      if (!sound_) refuse();
    }
    rate = info.samplerate;
    channels = info.channels;
    frames = info.frames == SF_COUNT_MAX ? 0 : info.frames;
    refuse_if_cut(info);
  }

  int64_t read(std::span<float> samples) override {
    const int64_t count = sf_readf_float(sound_.get(), samples.data(), std::ssize(samples) / channels);
    if (sf_error(sound_.get()) != SF_ERR_NO_ERROR) refuse();
    if (position_ > released_ + static_cast<int64_t>(kLargestFolio)) {
      release_mapped_pages(file_.bytes.subspan(released_, position_ - released_));
      released_ = position_;
    }
    return count;
  }

 private:
  [[noreturn]] void refuse() const {
    if (sf_error(sound_.get()) != SF_ERR_UNRECOGNISED_FORMAT)
      fail("cannot decode it: {}. It may be damaged or cut short: record or download it again.",
           printable(trimmed(sf_strerror(sound_.get()), ". ")));
    if (file_.text().find("ftyp") == 4 || file_.text().starts_with("\x1a\x45\xdf\xa3"))
      fail("this is MP4, M4A or WebM, which is not supported. {}", kAudioRemedy);
    fail("it is not audio of a kind that nybble reads. {}", kAudioRemedy);
  }

  // libsndfile reads what there is of a cut file, and says so only in its log.
  void refuse_if_cut(const SF_INFO& info) {
    std::string log(1 << 14, '\0');
    log.resize(sf_command(sound_.get(), SFC_GET_LOG_INFO, log.data(), static_cast<int>(log.size())));
    for (const std::string_view chunk : {"\ndata : ", " SSND : "}) {
      const size_t at = log.find(chunk);
      if (at == std::string::npos) continue;
      const std::string_view line =
          std::string_view(log).substr(at + chunk.size(), log.find('\n', at + 1) - at - chunk.size());
      const uint64_t claimed = parse_unsigned(line.substr(0, line.find(' '))).value_or(0);
      if (contains(line, "should be") && claimed < kLeastClaimOfStream) fail_truncated("it ends before the sound does");
    }
    const int type = info.format & SF_FORMAT_TYPEMASK;
    if (type == SF_FORMAT_OGG && (info.frames == SF_COUNT_MAX || contains(log, "lacks an end-of-stream")))
      fail_truncated("it ends before the sound does");
    // An MP3 states its length only in such a header.
    const std::string_view start = file_.text().substr(std::min<size_t>(first_frame(), file_.bytes.size()), 64);
    const bool states_length =
        type == SF_FORMAT_FLAC || (type == SF_FORMAT_MPEG && (contains(start, "Xing") || contains(start, "Info")));
    if (!states_length || frames == 0) return;
    const int64_t near_end = std::max<int64_t>(frames - rate / 4, 0);
    std::vector<float> last(channels);
    if (sf_seek(sound_.get(), near_end, SEEK_SET) != near_end || sf_readf_float(sound_.get(), last.data(), 1) != 1 ||
        sf_seek(sound_.get(), 0, SEEK_SET) != 0)
      fail_truncated("it ends before the sound does");
    release_mapped_pages(file_.bytes);
  }

  // After an ID3 tag, whose size is in four bytes of seven bits.
  size_t first_frame() const {
    constexpr size_t kTagHeader = 10;
    if (!file_.text().starts_with("ID3") || file_.bytes.size() < kTagHeader) return 0;
    size_t size = 0;
    for (const std::byte part : file_.bytes.subspan(6, 4)) size = size << 7 | std::to_integer<size_t>(part);
    return kTagHeader + size;
  }

  static SoundFile& self(void* context) { return *static_cast<SoundFile*>(context); }
  static sf_count_t length(void* context) { return std::ssize(self(context).file_.bytes); }
  static sf_count_t tell(void* context) { return self(context).position_; }

  static sf_count_t seek(sf_count_t offset, int whence, void* context) {
    const sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? tell(context) : length(context);
    return self(context).position_ = base + std::clamp<sf_count_t>(offset, -base, length(context) - base);
  }

  static sf_count_t copy(void* target, sf_count_t count, void* context) {
    SoundFile& file = self(context);
    const auto copied =
        static_cast<sf_count_t>(file.file_.text().copy(static_cast<char*>(target), count, file.position_));
    file.position_ += copied;
    return copied;
  }

  Blob file_;
  int64_t position_ = 0;
  int64_t released_ = 0;
  std::unique_ptr<SNDFILE, decltype(&sf_close)> sound_ = {nullptr, sf_close};
};

}  // namespace

std::unique_ptr<SoundSource> open_sound_file(Blob file) { return std::make_unique<SoundFile>(std::move(file)); }

}  // namespace nybble
