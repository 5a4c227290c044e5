#pragma once

#include <sinter/data/dataset.h>
#include <sinter/device.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sinter::data {

// The samples of these sources are on the CPU.

/// Sample i holds row i of each tensor. Evaluates them; those on the host are not copied.
SINTER_API Dataset from_tensors(const std::vector<Tensor>& tensors);

/// An array in MNIST's IDX format, gzipped or not, on `device` or on the default one.
SINTER_API Tensor load_idx(const std::filesystem::path& path,
                           std::optional<Device> device = std::nullopt);
/// Samples of {image as it is stored, label as i64}.
SINTER_API Dataset from_idx(const std::filesystem::path& images,
                            const std::filesystem::path& labels);

/// Samples of {`length` tokens, the token after each}, both as i64, from integers of rank 1. One
/// starts at every `stride` tokens, or at every `length`.
SINTER_API Dataset from_tokens(const Tensor& tokens, std::int64_t length,
                               std::optional<std::int64_t> stride = std::nullopt);

struct TokenFileOptions {
  /// How a token is stored, with its low byte first. With u8, any text file will do.
  DType dtype = u16;
  std::optional<std::int64_t> stride = std::nullopt;
  /// Bytes before the first token.
  std::int64_t header_bytes = 0;
  /// Leaves the tokens in the file, which may then be larger than memory. Writing into it while the
  /// dataset lives changes the samples or ends the process.
  bool map = false;
};
/// The same from a file.
SINTER_API Dataset from_token_file(const std::filesystem::path& path, std::int64_t length,
                                   const TokenFileOptions& options = {});

/// A folder has a subfolder for each class. Its readers leave out hidden files, litter such as
/// `__MACOSX`, and `ignored`: names of files or folders, and extensions such as ".heic".
struct Folder : Dataset {
  /// The names of the subfolders, sorted. A class is a position among them.
  std::vector<std::string> classes;
  /// The file of each sample.
  std::vector<std::filesystem::path> files;
};

/// Samples of {the UTF-8 of a file as u8 [bytes], class as i64}, or without subfolders of the first
/// alone. Throws for a file that is no text.
SINTER_API Folder from_text_folder(const std::filesystem::path& folder,
                                   const std::vector<std::string>& ignored = {});

struct AudioOptions {
  /// Averages the channels into one.
  bool mono = true;
  /// If given, a file with another rate is an error. Nothing is resampled.
  std::optional<int> sample_rate = std::nullopt;
};

struct Audio {
  /// f32 [channels, frames]. Integers are scaled to lie from -1 to 1.
  Tensor waveform;
  int sample_rate = 0;
};

/// A WAV, FLAC, Ogg, MP3 or AIFF file, on `device` or on the default one.
SINTER_API Audio load_audio(const std::filesystem::path& path, const AudioOptions& options = {},
                            std::optional<Device> device = std::nullopt);

struct AudioFolder : Folder {
  /// Of all files: that of the options, or else the first file's.
  int sample_rate = 0;
};
/// Samples of {waveform, class as i64}, or without subfolders of the first alone. Leaves out text,
/// and throws for any other file that cannot be a sample.
SINTER_API AudioFolder from_audio_folder(const std::filesystem::path& folder,
                                         const AudioOptions& options = {},
                                         const std::vector<std::string>& ignored = {});

}  // namespace sinter::data
