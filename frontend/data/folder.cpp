#include "frontend/data/folder.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "frontend/data/host.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"

namespace sinter::data {
namespace {

namespace fs = std::filesystem;

class Listing {
 public:
  Listing(const FolderReader& reader, const std::vector<std::string>& ignored) : reader_(reader) {
    for (const std::string& each : ignored) ignored_.push_back(in_lower_case(each));
  }

  bool is_left_out(const fs::directory_entry& entry) const {
    const fs::path name = in_lower_case(entry.path().filename());
    const auto is_ignored = [&](const fs::path& part) {
      return !part.empty() && std::ranges::find(ignored_, part.string()) != ignored_.end();
    };
    return is_litter(name) || is_ignored(name) ||
           (!entry.is_directory() && is_ignored(name.extension()));
  }

  /// A file beside the classes' folders.
  void add_loose(const fs::directory_entry& file) {
    const Verdict::Kind kind = reader_.judge(file).kind;
    if (kind == Verdict::Kind::sample || kind == Verdict::Kind::unreadable)
      refused_.emplace_back(file, "is in no class's folder");
  }

  std::vector<fs::path> samples_under(const fs::path& folder) {
    std::vector<fs::path> files;
    fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink);
    for (; entry != fs::end(entry); ++entry) {
      if (is_left_out(*entry)) {
        entry.disable_recursion_pending();
      } else if (!entry->is_directory() && is_sample(*entry)) {
        files.push_back(*entry);
      }
    }
    std::ranges::sort(files);
    return files;
  }

  void check_nothing_is_dropped() const {
    if (refused_.empty()) return;
    const auto& [file, cause] = *std::ranges::min_element(refused_);
    fail(
        "{}: '{}' {}{}. A sample is {} in a subfolder; to leave others out, list their names or "
        "extensions as ignored",
        reader_.function, file.string(), cause,
        refused_.size() == 1 ? "" : text(", and {} more cannot be samples", refused_.size() - 1),
        reader_.sample_file);
  }

 private:
  bool is_sample(const fs::directory_entry& file) {
    const auto [kind, cause] = reader_.judge(file);
    if (!cause.empty()) refused_.emplace_back(file, cause);
    return kind == Verdict::Kind::sample;
  }

  const FolderReader& reader_;
  std::vector<std::string> ignored_;
  std::vector<std::pair<fs::path, std::string>> refused_;
};

}  // namespace

std::string in_lower_case(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name;
}

bool is_litter(const fs::path& file) {
  const std::string name = in_lower_case(file.filename());
  constexpr auto names = std::to_array<std::string_view>(
      {"__macosx", "__pycache__", "@eadir", "#recycle", "$recycle.bin", "system volume information",
       "lost+found", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"});
  return name.starts_with('.') || std::ranges::find(names, name) != names.end();
}

std::string start_of(const fs::directory_entry& file) {
  return file.is_regular_file() ? ir::OpenFile(file).read(0, ir::telling_bytes) : "";
}

bool is_utf16(std::string_view start) {
  return start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF");
}

bool is_text(std::string_view start) {
  return is_utf16(start) || std::ranges::none_of(start, [](unsigned char c) { return c < '\t'; });
}

FolderListing list_folder(const fs::path& folder, const FolderReader& reader,
                          const std::vector<std::string>& ignored) try {
  Listing listing(reader, ignored);
  FolderListing found;
  std::vector<fs::directory_entry> loose;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (listing.is_left_out(entry)) continue;
    if (entry.is_directory()) {
      found.classes.push_back(entry.path().filename());
    } else {
      loose.push_back(entry);
    }
  }
  std::ranges::sort(found.classes);
  for (std::int64_t label = 0; label < std::ssize(found.classes); ++label) {
    for (fs::path& file : listing.samples_under(folder / found.classes[label]))
      found.files.push_back(std::move(file));
    found.labels.resize(found.files.size(), label);
  }
  if (!found.classes.empty()) {
    for (const fs::directory_entry& file : loose) listing.add_loose(file);
  } else if (!reader.needs_classes) {
    found.files = listing.samples_under(folder);
  }
  listing.check_nothing_is_dropped();
  if (found.files.empty()) {
    fail("{}: '{}' has no {}{}", reader.function, folder.string(), reader.samples,
         reader.needs_classes ? " in subfolders; each class needs one of its own" : "");
  }
  return found;
} catch (const fs::filesystem_error& error) {
  fail("{}: cannot list '{}': {}", reader.function,
       (error.path1().empty() ? folder : error.path1()).string(), error.code().message());
}

Folder FolderListing::loaded_by(std::function<Tensor(const fs::path&)> load) const {
  Dataset samples(std::ssize(files), [all = *this, load = std::move(load)](std::int64_t index) {
    Sample sample{load(all.files[index])};
    if (!all.labels.empty()) sample.push_back(widened(&all.labels[index], i64, {}));
    return sample;
  });
  return {std::move(samples), classes, files};
}

}  // namespace sinter::data
