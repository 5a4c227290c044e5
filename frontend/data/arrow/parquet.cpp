#include <arrow/array/array_nested.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <algorithm>
#include <map>

#include "frontend/data/arrow/cells.h"
#include "frontend/data/arrow/readers.h"

namespace sinter::data::table {
namespace {

namespace fs = std::filesystem;

template <class T>
T value_of(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

/// Names the file in whatever `action` throws, Parquet's own exceptions too.
template <class Action>
auto reading(const fs::path& path, const Action& action) try {
  return action();
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& error) {
  throw Error("cannot read the Parquet file '" + path.string() + "': " + error.what());
}

/// One of our columns in a file. Those within structs have names such as "answer.start".
struct Member {
  Column column;
  std::vector<std::string> path;
  /// The columns of Parquet's own that it is made of.
  std::vector<int> leaves = {};
};

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

void add_members(const std::vector<parquet::arrow::SchemaField>& fields, const std::string& prefix,
                 const std::vector<std::string>& outer, std::vector<Member>& members) {
  for (const parquet::arrow::SchemaField& field : fields) {
    const arrow::DataType& type = *field.field->type();
    const std::string name = prefix + field.field->name();
    std::vector<std::string> path = outer;
    path.push_back(field.field->name());
    if (type.id() == arrow::Type::STRUCT && !is_stored_file(type)) {
      add_members(field.children, name + ".", path, members);
    } else {
      members.push_back({describe_column(name, type), path});
      add_leaves(field, members.back().leaves);
    }
  }
}

struct ParquetFile {
  using Stamp = std::pair<std::uintmax_t, fs::file_time_type>;

  explicit ParquetFile(fs::path given) : path(std::move(given)), stamp(stamp_now()) {
    const std::unique_ptr<parquet::arrow::FileReader> reader = open(1);
    metadata = reader->parquet_reader()->metadata();
    add_members(reader->manifest().schema_fields, "", {}, members);
  }

  Stamp stamp_now() const { return {fs::file_size(path), fs::last_write_time(path)}; }

  /// It is not kept open, since a data set may have thousands.
  std::unique_ptr<parquet::arrow::FileReader> open(std::int64_t block_rows) const {
    if (stamp_now() != stamp) throw Error("it has changed since the table was opened");
    parquet::ReaderProperties pages(arrow::system_memory_pool());
    // Otherwise all of a row group is read at once.
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties batches(/*use_threads=*/false);
    batches.set_pre_buffer(false);
    batches.set_batch_size(block_rows);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(path, /*memory_map=*/false, pages, metadata));
    return value_of(builder.memory_pool(arrow::system_memory_pool())->properties(batches)->Build());
  }

  fs::path path;
  Stamp stamp;
  std::shared_ptr<parquet::FileMetaData> metadata;
  std::vector<Member> members;
  /// By the number of the table's column.
  std::map<int, Member> chosen;
  std::vector<int> leaves;
};

class ParquetBlock final : public Block {
 public:
  ParquetBlock(const ParquetFile& file, std::int64_t first_row, const arrow::RecordBatch& batch)
      : file_(file), first_row_(first_row) {
    // A damaged file must not lead outside the buffers.
    check(batch.ValidateFull());
    for (const auto& [number, member] : file.chosen) {
      std::shared_ptr<arrow::Array> array = batch.GetColumnByName(member.path[0]);
      for (std::size_t i = 1; i < member.path.size() && array != nullptr; ++i) {
        const auto& outer = static_cast<const arrow::StructArray&>(*array);
        const int index = outer.struct_type()->GetFieldIndex(member.path[i]);
        array = index < 0 ? nullptr
                          : value_of(outer.GetFlattenedField(index, arrow::system_memory_pool()));
      }
      if (array == nullptr) throw Error("it has several columns named " + member.column.name);
      arrays_.resize(number + 1);
      arrays_[number] = std::move(array);
    }
  }

  void read(int column, std::int64_t row, Cell& cell) const override {
    read_cell(*arrays_[column], row, cell);
  }
  std::string place(std::int64_t row) const override {
    return "'" + file_.path.string() + "', row " + std::to_string(first_row_ + row + 1);
  }

 private:
  const ParquetFile& file_;
  std::int64_t first_row_;
  std::vector<std::shared_ptr<arrow::Array>> arrays_;
};

struct RowGroup {
  const ParquetFile* file;
  int number;
  std::int64_t first_row;
  Part part;
};

class ParquetCursor final : public Cursor {
 public:
  explicit ParquetCursor(const RowGroup& group)
      : group_(group),
        reader_(group.file->open(group.part.block_rows)),
        batches_(value_of(reader_->GetRecordBatchReader({group.number}, group.file->leaves))) {}

  std::shared_ptr<const Block> next() override {
    return reading(group_.file->path, [&] {
      const std::int64_t rows = std::min(group_.part.block_rows, group_.part.rows - done_);
      const std::shared_ptr<arrow::RecordBatch> batch = value_of(batches_->Next());
      if (batch == nullptr || batch->num_rows() != rows)
        throw Error("it has fewer rows than it says");
      return std::make_shared<ParquetBlock>(
          *group_.file, group_.first_row + std::exchange(done_, done_ + rows), *batch);
    });
  }

 private:
  const RowGroup& group_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::int64_t done_ = 0;
};

class ParquetFiles final : public ParquetSource {
 public:
  ParquetFiles(const std::vector<fs::path>& paths, std::int64_t block_bytes)
      : block_bytes_(block_bytes) {
    files_.reserve(paths.size());
    for (const fs::path& path : paths)
      reading(path, [&] { files_.emplace_back(fs::absolute(path)); });
    for (const Member& member : files_[0].members) columns.push_back(member.column);
    if (const auto& notes = files_[0].metadata->key_value_metadata())
      description = notes->Get("huggingface").ValueOr("");
  }

  std::vector<Part> choose(const std::vector<int>& wanted) override {
    for (ParquetFile& file : files_) reading(file.path, [&] { add_groups(file, wanted); });
    std::vector<Part> parts;
    parts.reserve(groups_.size());
    for (const RowGroup& group : groups_) parts.push_back(group.part);
    return parts;
  }

  std::unique_ptr<Cursor> open(std::size_t part) const override {
    return reading(groups_[part].file->path,
                   [&] { return std::make_unique<ParquetCursor>(groups_[part]); });
  }

 private:
  void add_groups(ParquetFile& file, const std::vector<int>& wanted) {
    for (const int number : wanted) {
      const std::string& name = columns[number].name;
      const auto member = std::ranges::find_if(
          file.members, [&](const Member& each) { return each.column.name == name; });
      if (member == file.members.end())
        throw Error("it lacks the column " + name + ", which the first file has");
      file.chosen.emplace(number, *member);
      file.leaves.insert(file.leaves.end(), member->leaves.begin(), member->leaves.end());
    }
    std::ranges::sort(file.leaves);
    std::int64_t first_row = 0;
    for (int number = 0; number < file.metadata->num_row_groups(); ++number) {
      const std::unique_ptr<parquet::RowGroupMetaData> group = file.metadata->RowGroup(number);
      const std::int64_t rows = group->num_rows();
      double bytes = 1;
      for (const int leaf : file.leaves) {
        // Parquet codes small numbers in a few bits.
        const std::unique_ptr<parquet::ColumnChunkMetaData> chunk = group->ColumnChunk(leaf);
        bytes += std::max({1.0 * chunk->total_uncompressed_size(), 8.0 * chunk->num_values(), 0.0});
      }
      constexpr double beyond_any_file = 0x1p44;
      if (rows < 0 || rows > beyond_any_file || bytes > beyond_any_file)
        throw Error("it is damaged");
      if (rows == 0) continue;
      const auto block_rows =
          static_cast<std::int64_t>(std::clamp<double>(block_bytes_ / bytes * rows, 1, rows));
      groups_.push_back(
          {&file, number, first_row, {rows, static_cast<std::int64_t>(bytes), block_rows}});
      first_row += rows;
    }
  }

  std::int64_t block_bytes_;
  std::vector<ParquetFile> files_;
  std::vector<RowGroup> groups_;
};

}  // namespace

std::unique_ptr<ParquetSource> open_parquet(const std::vector<fs::path>& files,
                                            std::int64_t block_bytes) {
  return std::make_unique<ParquetFiles>(files, block_bytes);
}

}  // namespace sinter::data::table
