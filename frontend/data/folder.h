#pragma once

#include <sinter/data/sources.h>

#include <functional>
#include <string_view>

/// Sorts the files of a folder into samples, what is plainly none, and the doubtful rest.
namespace sinter::data {

struct Verdict {
  enum class Kind : std::uint8_t {
    sample,
    left_out,
    unreadable,  ///< It is surely meant as a sample.
    unknown,  ///< It may be. Beside the classes' folders, where archives lie too, it is left out.
  };
  Kind kind;
  /// For the last two, such as "is HEIC".
  std::string cause = {};
};

struct FolderReader {
  const char* function;
  /// Such as "images", and "a JPEG or PNG file".
  const char* samples;
  std::string sample_file;
  /// Otherwise a folder without subfolders has samples without a class.
  bool needs_classes;
  std::function<Verdict(const std::filesystem::directory_entry&)> judge;
};

struct FolderListing {
  /// Each sample is what `load` makes of its file, and its class.
  Folder loaded_by(std::function<Tensor(const std::filesystem::path&)> load) const;

  std::vector<std::string> classes;
  std::vector<std::filesystem::path> files;
  std::vector<std::int64_t> labels;
};

/// Throws if it has no sample, or would drop a file that may be one.
FolderListing list_folder(const std::filesystem::path& folder, const FolderReader& reader,
                          const std::vector<std::string>& ignored);

std::string in_lower_case(std::string name);
/// Whether it is hidden, or what systems and tools leave in folders.
bool is_litter(const std::filesystem::path& file);
/// The bytes that tell its kind; none if it is no regular file, since a pipe could wait for ever.
std::string start_of(const std::filesystem::directory_entry& file);
bool is_utf16(std::string_view start);
bool is_text(std::string_view start);

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

}  // namespace sinter::data
