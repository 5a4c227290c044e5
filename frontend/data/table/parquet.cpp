#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "frontend/data/folder.h"
#include "frontend/data/table/table.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"

// Which files of a folder make a table, and what Hugging Face says of their columns.
namespace sinter::data {
namespace table {
namespace {

namespace fs = std::filesystem;

bool is_usual_split(std::string_view word) {
  constexpr auto names = std::to_array<std::string_view>(
      {"train", "test", "validation", "valid", "val", "dev", "eval"});
  return std::ranges::find(names, word) != names.end();
}

/// The split in a name such as "train-00000-of-00002", "test" or "mnist-test"; empty if it has
/// none.
std::string split_in(const std::string& stem) {
  const std::size_t of = stem.find("-of-");
  const std::size_t number = of == std::string::npos || of == 0
                                 ? std::string::npos
                                 : stem.find_last_not_of("0123456789", of - 1);
  if (number != std::string::npos && number + 1 < of && stem[number] == '-')
    return stem.substr(0, number);
  for (std::size_t start = 0; start < stem.size();) {
    const std::size_t end = std::min(stem.find_first_of("-_. ", start), stem.size());
    if (is_usual_split(stem.substr(start, end - start))) return stem.substr(start, end - start);
    start = end + 1;
  }
  return "";
}

/// The files of one split, by the subset that they are in.
using Subsets = std::map<std::string, std::vector<fs::path>>;

std::map<std::string, Subsets> splits_under(const fs::path& folder, const std::string& wanted) {
  std::map<std::string, Subsets> splits;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink);
  for (; entry != fs::end(entry); ++entry) {
    // Spark keeps its unfinished work in folders such as _temporary.
    if (is_litter(*entry) || entry->path().filename().string().starts_with('_')) {
      entry.disable_recursion_pending();
      continue;
    }
    if (entry->is_directory() || in_lower_case(entry->path().extension()) != ".parquet") continue;
    std::string split;
    fs::path subset;
    for (const fs::path& part : entry->path().lexically_relative(folder).parent_path()) {
      if (part == wanted || is_usual_split(part.native())) {
        split = part;
      } else if (part.native().find('=') == std::string::npos) {  // Otherwise it is a partition.
        subset /= part;
      }
    }
    const std::string stem = entry->path().stem();
    splits[!split.empty()   ? split
           : stem == wanted ? stem
                            : split_in(stem)][subset]
        .push_back(*entry);
  }
  return splits;
}

std::string keys_of(const auto& map) {
  std::string keys;
  for (const auto& [key, value] : map) keys += (keys.empty() ? "" : ", ") + in_quotes(key);
  return keys;
}

std::vector<fs::path> parquet_files(const fs::path& path, const std::string& split) try {
  const auto refuse = [&](const std::string& cause) {
    fail("from_parquet: '{}' {}", path.string(), cause);
  };
  if (!fs::is_directory(path)) {
    if (!split.empty()) refuse("is no folder, so it has no splits");
    return {path};
  }
  const std::map<std::string, Subsets> splits = splits_under(path, split);
  if (splits.empty()) refuse("has no file named *.parquet");
  if (split.empty() && splits.size() > 1)
    refuse(text("has the splits {}; name one", keys_of(splits)));
  if (!split.empty() && !splits.contains(split))
    refuse(text("has no split {}, but {}", in_quotes(split), keys_of(splits)));
  const Subsets& subsets = split.empty() ? splits.begin()->second : splits.at(split);
  if (subsets.size() > 1)
    refuse(text("has the subsets {}; give the folder of one", keys_of(subsets)));
  std::vector<fs::path> files = subsets.begin()->second;
  std::ranges::sort(files);
  return files;
} catch (const fs::filesystem_error& error) {
  fail("from_parquet: cannot list '{}': {}",
       (error.path1().empty() ? path : error.path1()).string(), error.code().message());
}

/// A download that stopped between two files would otherwise pass for a smaller data set.
void check_no_shard_is_missing(const std::vector<fs::path>& files) {
  std::map<std::pair<fs::path, std::int64_t>, std::int64_t> found;
  for (const fs::path& file : files) {
    const std::string stem = file.stem();
    if (const std::size_t of = stem.find("-of-"); of != std::string::npos)
      ++found[{file.parent_path(), std::strtoll(stem.c_str() + of + 4, nullptr, 10)}];
  }
  for (const auto& [series, count] : found) {
    if (count >= series.second) continue;
    fail(
        "from_parquet: '{}' has {} of the {} files that their names speak of; fetch the rest, or "
        "rename them",
        series.first.string(), count, series.second);
  }
}

/// Takes the classes of a ClassLabel, and tells sounds from images.
void apply_description(ParquetSource& source) {
  const auto description =
      nlohmann::json::parse(source.description, nullptr, /*allow_exceptions=*/false);
  const auto member = [](const nlohmann::json* object, const std::string& key) {
    return object != nullptr && object->contains(key) ? &object->at(key) : nullptr;
  };
  for (Column& column : source.columns) {
    const nlohmann::json* feature =
        member(member(member(&description, "info"), "features"), column.name);
    while (const nlohmann::json* element = member(feature, "feature")) feature = element;
    const nlohmann::json* type = member(feature, "_type");
    if (type != nullptr && *type == "Audio" && column.content == Column::Content::image)
      column.content = Column::Content::audio;
    const nlohmann::json* names = member(feature, "names");
    if (names == nullptr || !names->is_array() || column.content != Column::Content::integer)
      continue;
    for (const nlohmann::json& name : *names)
      column.classes.push_back(name.is_string() ? name.get<std::string>() : "");
  }
}

}  // namespace
}  // namespace table

Table from_parquet(const std::filesystem::path& path, const TableOptions& options,
                   const std::string& split) {
  const std::vector<std::filesystem::path> files = table::parquet_files(path, split);
  if (files[0] != path) table::check_no_shard_is_missing(files);
  for (const std::filesystem::path& file : files) {
    const std::string start = ir::OpenFile(file).read(0, ir::telling_bytes);
    ir::refuse_placeholder(file, start);
    if (!start.starts_with("PAR")) fail("from_parquet: '{}' is no Parquet file", file.string());
  }
  std::unique_ptr<table::ParquetSource> source =
      table::arrow_module().open_parquet(files, table::block_bytes_for(options));
  table::apply_description(*source);
  return table::make_table(text("'{}'", path.string()), std::move(source), options);
}

}  // namespace sinter::data
