#include "frontend/data/folder.h"
#include "frontend/data/host.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "graph/support/utf8.h"

namespace sinter::data {

Folder from_text_folder(const std::filesystem::path& folder,
                        const std::vector<std::string>& ignored) {
  const auto judge = [](const std::filesystem::directory_entry& file) {
    using enum Verdict::Kind;
    if (!file.is_regular_file()) return Verdict{unknown, "is no regular file"};
    const bool is_sample =
        in_lower_case(file.path().extension()) == ".txt" || is_text(start_of(file));
    return is_sample ? Verdict{sample} : Verdict{unknown, "is no text"};
  };
  return list_folder(folder, {"from_text_folder", "texts", "a text", false, judge}, ignored)
      .loaded_by([](const std::filesystem::path& file) {
        const std::string contents = ir::read_file(file);
        if (!is_utf8(contents)) {
          fail("the text '{}' is {}; save it as UTF-8", file.string(),
               is_utf16(contents) ? "UTF-16" : "not UTF-8");
        }
        return as_bytes(std::string_view(contents).substr(
            contents.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
      });
}

}  // namespace sinter::data
