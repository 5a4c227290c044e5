#include "frontend/data/audio.h"

#include <sinter/runtime.h>
#include <sndfile.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "frontend/data/folder.h"
#include "frontend/data/host.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "targets/host/shared_library.h"

namespace sinter::data {
namespace {

struct SoundLibrary {
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(library.symbol(name));
  }

  targets::SharedLibrary library{"libsndfile, which reads sounds", {"libsndfile.so.1"}};
  decltype(&sf_open_virtual) open = find<decltype(sf_open_virtual)>("sf_open_virtual");
  decltype(&sf_readf_float) read = find<decltype(sf_readf_float)>("sf_readf_float");
  decltype(&sf_error) error = find<decltype(sf_error)>("sf_error");
  decltype(&sf_strerror) cause = find<decltype(sf_strerror)>("sf_strerror");
  decltype(&sf_close) close = find<decltype(sf_close)>("sf_close");
  /// The library keeps the cause of a failed opening in a global.
  Mutex opening;
};

SoundLibrary& sound_library() {
  const ForkGuard guard;
  // Never destroyed: a loader may outlive `main`.
  static auto& library = *new SoundLibrary;
  return library;
}

/// Bytes that libsndfile reads as a file.
struct SoundFile {
  static SoundFile& of(void* self) { return *static_cast<SoundFile*>(self); }

  std::string_view bytes;
  sf_count_t position = 0;
  SF_VIRTUAL_IO functions{
      .get_filelen = [](void* self) -> sf_count_t { return std::ssize(of(self).bytes); },
      .seek =
          [](sf_count_t offset, int whence, void* self) {
            SoundFile& file = of(self);
            const sf_count_t base = whence == SEEK_SET   ? 0
                                    : whence == SEEK_CUR ? file.position
                                                         : std::ssize(file.bytes);
            return file.position =
                       base + std::clamp<sf_count_t>(offset, -base, std::ssize(file.bytes) - base);
          },
      .read =
          [](void* destination, sf_count_t count, void* self) {
            SoundFile& file = of(self);
            const auto copied = static_cast<sf_count_t>(
                file.bytes.copy(static_cast<char*>(destination), count, file.position));
            file.position += copied;
            return copied;
          },
      .tell = [](void* self) { return of(self).position; }};
};

/// libsndfile would read what is there. A file that was written to a pipe states a size near 2^31
/// or 2^32 in place of its own.
bool is_cut_off_wave(std::string_view file) {
  constexpr std::size_t header = 8;
  if (!file.starts_with("RIFF") || file.size() < header) return false;
  std::uint32_t stated = 0;
  std::memcpy(&stated, &file[4], sizeof stated);
  // Some writers count the header too.
  return stated > file.size() && stated < 0x7FFF0000;
}

Verdict judge_sound(const std::filesystem::directory_entry& file) {
  using enum Verdict::Kind;
  constexpr std::string_view extensions = " .wav .wave .flac .ogg .oga .opus .mp3 .aif .aiff ";
  const std::string extension = text(" {} ", in_lower_case(file.path().extension()));
  if (extensions.find(extension) != std::string_view::npos) return {sample};
  return is_text(start_of(file)) ? Verdict{left_out}
                                 : Verdict{unknown, "is of an unknown kind, and may be a sound"};
}

}  // namespace

Audio decode_audio(std::string_view file, const AudioOptions& options) {
  if (is_cut_off_wave(file)) fail("it is cut off");
  SoundLibrary& library = sound_library();
  SoundFile source{file};
  SF_INFO info{};
  std::unique_lock lock(library.opening);
  const std::unique_ptr<SNDFILE, decltype(library.close)> sound(
      library.open(&source.functions, SFM_READ, &info, &source), library.close);
  if (sound == nullptr)
    fail("it is damaged, or of a kind that is not read ({})", library.cause(nullptr));
  lock.unlock();
  if (options.sample_rate && info.samplerate != *options.sample_rate)
    fail("it has {} samples a second, not {}; resample it", info.samplerate, *options.sample_rate);

  // The header's count of frames is not believed before they are there.
  constexpr std::int64_t frames_at_once = 1 << 14;
  std::vector<float> interleaved;
  std::int64_t frames = 0;
  for (std::int64_t got = 1; got > 0; frames += got) {
    interleaved.resize((frames + frames_at_once) * info.channels);
    got = library.read(sound.get(), &interleaved[frames * info.channels], frames_at_once);
    if (library.error(sound.get()) != 0) fail("it is damaged ({})", library.cause(sound.get()));
  }
  const int channels = options.mono ? 1 : info.channels;
  const int joined = info.channels / channels;
  const ir::StoredTensor waveform = allocate({f32, {channels, frames}});
  auto* next = static_cast<float*>(waveform.storage->address());
  for (int channel = 0; channel < channels; ++channel) {
    for (std::int64_t frame = 0; frame < frames; ++frame) {
      const float* first = &interleaved[frame * info.channels + channel];
      *next++ = std::accumulate(first, first + joined, 0.F) / static_cast<float>(joined);
    }
  }
  return {as_tensor(waveform), info.samplerate};
}

Audio load_audio(const std::filesystem::path& path, const AudioOptions& options,
                 std::optional<Device> device) {
  const std::string contents = ir::read_file(path);
  ir::refuse_placeholder(path, contents);
  Audio audio;
  try {
    audio = decode_audio(contents, options);
  } catch (const Error& error) {
    fail("cannot read the sound '{}': {}", path.string(), error.what());
  }
  return {audio.waveform.to(device ? *device : default_device()), audio.sample_rate};
}

AudioFolder from_audio_folder(const std::filesystem::path& folder, const AudioOptions& options,
                              const std::vector<std::string>& ignored) {
  const FolderListing listing = list_folder(
      folder,
      {"from_audio_folder", "sounds", "a WAV, FLAC, Ogg, MP3 or AIFF file", false, judge_sound},
      ignored);
  AudioOptions each = options;
  if (!each.sample_rate)
    each.sample_rate = load_audio(listing.files[0], options, Device::cpu()).sample_rate;
  return {listing.loaded_by([each](const std::filesystem::path& file) {
            return load_audio(file, each, Device::cpu()).waveform;
          }),
          *each.sample_rate};
}

}  // namespace sinter::data
