#include "frontend/data/folder.h"

#include "frontend/data/image/formats.h"
#include "frontend/data/image/load.h"
#include "graph/support/fail.h"

namespace sinter::data {
namespace {

namespace fs = std::filesystem;

/// A usual name is believed, so that a million files are not opened just to be listed.
Verdict judge_picture(const fs::directory_entry& file) {
  using enum Verdict::Kind;
  const image::Format* named = image::format_named(in_lower_case(file.path().extension()));
  if (named != nullptr && named->decode != nullptr) return {sample};
  const std::string start = start_of(file);
  const image::Format* format = image::format_starting(start);
  if (format == nullptr) format = named;
  if (format != nullptr)
    return format->decode != nullptr ? Verdict{sample}
                                     : Verdict{unreadable, text("is {}", format->name)};
  return is_text(start) ? Verdict{left_out}
                        : Verdict{unknown, "is of an unknown kind, and may be a picture"};
}

}  // namespace

ImageFolder from_image_folder(const fs::path& folder, const ImageOptions& options,
                              const std::vector<std::string>& ignored) {
  image::check(options);
  const FolderReader reader{"from_image_folder", "images",
                            text("a {} file", image::readable_formats), true, judge_picture};
  return list_folder(folder, reader, ignored).loaded_by([options](const fs::path& file) {
    return load_image(file, options, Device::cpu());
  });
}

}  // namespace sinter::data
