#include "frontend/data/table/field.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "frontend/data/audio.h"
#include "frontend/data/host.h"
#include "frontend/data/image/load.h"
#include "frontend/data/table/table.h"
#include "graph/support/fail.h"
#include "graph/support/utf8.h"

namespace sinter::data::table {
namespace {

using Content = Column::Content;

bool holds_numbers(const Column& column) {
  return column.content <= Content::real;
}

bool is_missing(const Value& value) {
  return value.kind == Value::Kind::missing ||
         (value.kind == Value::Kind::real && std::isnan(value.real));
}

/// Whether `dtype`, which is not floating, holds `number` exactly.
bool holds_exactly(DType dtype, ir::Scalar number) {
  const ir::Scalar converted = number.cast(dtype);
  return converted.cast(number.dtype).to_double() == number.to_double() &&
         converted.to_double() == number.to_double();
}

[[noreturn]] void fail_missing() {
  fail("the value is missing; leave such rows out, or give the field a stand-in with missing_as");
}

/// The file or the text that a cell holds.
std::string_view contents_of(const Cell& cell) {
  const Value& value = cell.values.at(0);
  if (value.kind == Value::Kind::bytes || value.bytes.data() != nullptr) return value.bytes;
  fail("{}", value.kind == Value::Kind::missing ? "the value is missing"
                                                : "it is a number, not a text or a file");
}

}  // namespace

FieldReader::FieldReader(Field field, std::vector<int> numbers, const std::vector<Column>& all,
                         const TableOptions& options)
    : field_(std::move(field)),
      numbers_(std::move(numbers)),
      images_(options.images),
      audio_(options.audio) {
  using enum Field::Kind;
  if (numbers_.empty()) fail("a field needs a column or more");
  for (const int number : numbers_) columns_.push_back(all[number]);
  const Column& first = columns_[0];
  const bool wants_numbers = field_.is_vector || field_.dtype || field_.missing;
  if (field_.kind == automatic && !wants_numbers && !holds_numbers(first))
    field_.kind = first.content == Content::image   ? image
                  : first.content == Content::audio ? audio
                                                    : bytes;
  if (field_.kind != automatic && field_.is_vector)
    fail("a list of columns can only be read as numbers");
  if (field_.kind != automatic && field_.kind != Field::Kind::classes && wants_numbers)
    fail("the column {} is read as bytes or files, which take no dtype and no stand-in",
         in_quotes(first.name));
  for (const Column& column : columns_) check_column(column);

  if (field_.classes.empty() && !field_.is_vector) field_.classes = first.classes;
  const bool has_real_stand_in =
      field_.missing && !holds_exactly(i64, ir::Scalar::of(*field_.missing));
  if (!field_.dtype) {
    field_.dtype = field_.kind == Field::Kind::classes                                       ? i64
                   : field_.is_vector || first.content == Content::real || has_real_stand_in ? f32
                   : first.content == Content::boolean && !field_.missing ? boolean
                                                                          : i64;
  }
  if (field_.missing && !is_floating(*field_.dtype) &&
      !holds_exactly(*field_.dtype, ir::Scalar::of(*field_.missing)))
    fail("the stand-in {} for the column {} is no {}", *field_.missing, in_quotes(first.name),
         *field_.dtype);
}

void FieldReader::check_column(const Column& column) const {
  const auto refuse = [&](const std::string& cause) {
    fail("the column {} {}", in_quotes(column.name), cause);
  };
  if (column.content == Content::other)
    refuse(text("has the type {}, which is not read; choose fields without it",
                without_controls(column.type)));
  if (column.rank > 0 && (field_.is_vector || field_.kind != Field::Kind::automatic))
    refuse("holds lists, which are read only as numbers, in a field of their own");
  if (field_.kind != Field::Kind::automatic) return;
  if (!column.flaw.empty()) refuse("cannot be read as numbers: " + column.flaw);
  if (!holds_numbers(column)) refuse("does not hold numbers; to number its values, use as_classes");
}

void FieldReader::with_cell(const Block& block, std::int64_t row, std::size_t i, Cell& cell,
                            const auto& use) const {
  cell.shape.clear();
  cell.values.clear();
  try {
    block.read(numbers_[i], row, cell);
    use();
  } catch (const Error& error) {
    fail("{}, column {}: {}", block.place(row), in_quotes(columns_[i].name), error.what());
  }
}

void FieldReader::survey(Blocks& blocks) {
  if (field_.kind == Field::Kind::audio && !audio_.sample_rate) {
    Cell cell;
    with_cell(*blocks.find(0).first, 0, 0, cell,
              [&] { audio_.sample_rate = decode_audio(contents_of(cell), {}).sample_rate; });
  }
  if (field_.kind != Field::Kind::classes) return;
  if (field_.classes.empty()) find_classes(blocks);
  for (const std::string& name : field_.classes) {
    if (!class_numbers_.emplace(name, class_numbers_.size()).second)
      fail("two classes are both named {}", in_quotes(name));
  }
}

void FieldReader::find_classes(Blocks& blocks) {
  // Numbers are sorted by their values.
  const bool are_numbers = holds_numbers(columns_[0]) && columns_[0].flaw.empty();
  std::set<std::pair<double, std::string>> found;
  Cell cell;
  for (std::int64_t number = 0; number < blocks.rows(); ++number) {
    const auto [block, row] = blocks.find(number);
    with_cell(*block, row, 0, cell, [&] {
      if (std::optional<std::string> name = class_name(cell.values.at(0)))
        found.emplace(are_numbers ? cell.values[0].as_real() : 0, std::move(*name));
    });
  }
  for (const auto& [value, name] : found) field_.classes.push_back(name);
}

std::optional<std::string> FieldReader::class_name(const Value& value) const {
  if (is_missing(value) || (value.kind == Value::Kind::bytes && value.bytes.empty()))
    return std::nullopt;
  if (!value.bytes.empty()) return std::string(value.bytes);
  if (value.kind == Value::Kind::real) return text("{}", value.real);
  const std::vector<std::string>& stored = columns_[0].classes;
  if (stored.empty()) return text("{}", value.integer);
  // Hugging Face gives -1 to a sample without a label.
  if (value.integer < 0 || value.integer >= std::ssize(stored)) return std::nullopt;
  return stored[value.integer];
}

void FieldReader::store(const Value& given, void* destination) const {
  Value value = given;
  if (field_.kind == Field::Kind::classes) {
    const std::optional<std::string> name = class_name(given);
    if (name && !class_numbers_.contains(*name))
      fail("{} is none of its {} classes", in_quotes(*name), class_numbers_.size());
    value = name ? Value{Value::Kind::integer, class_numbers_.at(*name)} : Value();
  }
  if (value.kind == Value::Kind::bytes) fail("{} is no number", in_quotes(value.bytes));
  if (is_missing(value)) {
    if (!field_.missing) fail_missing();
    value = {.kind = Value::Kind::real, .real = *field_.missing};
  }
  const ir::Scalar number = value.kind == Value::Kind::integer ? ir::Scalar::of(value.integer)
                                                               : ir::Scalar::of(value.real);
  if (!is_floating(*field_.dtype) && !holds_exactly(*field_.dtype, number))
    fail("{} is no {}", value.as_real(), *field_.dtype);
  number.cast(*field_.dtype).store(destination);
}

Tensor FieldReader::read_numbers(const Block& block, std::int64_t row) const {
  ir::StoredTensor result;
  Cell cell;
  for (std::size_t i = 0; i < numbers_.size(); ++i) {
    with_cell(block, row, i, cell, [&] {
      // An empty list does not show the extents of those that it could hold.
      cell.shape.resize(columns_[i].rank);
      Shape shape;
      for (const std::int64_t extent : cell.shape) shape.push_back(extent);
      if (shape.elements() != std::ssize(cell.values)) fail("a list is missing");
      if (i == 0)
        result = allocate({*field_.dtype, field_.is_vector ? Shape{numbers_.size()} : shape});
      auto* const first = static_cast<char*>(result.storage->address());
      for (std::size_t at = i; const Value& value : cell.values)
        store(value, first + at++ * size_of(*field_.dtype));
    });
  }
  return as_tensor(result);
}

Tensor FieldReader::read(const Block& block, std::int64_t row) const {
  using enum Field::Kind;
  if (field_.kind == automatic || field_.kind == Field::Kind::classes)
    return read_numbers(block, row);
  Tensor result;
  Cell cell;
  with_cell(block, row, 0, cell, [&] {
    const std::string_view contents = contents_of(cell);
    result = field_.kind == Field::Kind::image ? data::image::load(contents, images_)
             : field_.kind == audio            ? decode_audio(contents, audio_).waveform
                                               : as_bytes(contents);
  });
  return result;
}

}  // namespace sinter::data::table
