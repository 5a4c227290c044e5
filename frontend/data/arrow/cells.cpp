#include "frontend/data/arrow/cells.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>
#include <sinter/error.h>

#include <utility>

namespace sinter::data::table {
namespace {

using Type = arrow::Type;

template <class Array>
const Array& as(const arrow::Array& array) {
  return static_cast<const Array&>(array);
}

template <class Number>
Value number_at(const arrow::Array& array, std::int64_t row) {
  const Number number = array.data()->GetValues<Number>(1)[row];
  if constexpr (std::is_integral_v<Number>) {
    if (std::in_range<std::int64_t>(number))
      return {Value::Kind::integer, static_cast<std::int64_t>(number)};
  }
  return {.kind = Value::Kind::real, .real = static_cast<double>(number)};
}

template <class Array>
Value bytes_at(const arrow::Array& array, std::int64_t row) {
  return {.kind = Value::Kind::bytes, .bytes = as<Array>(array).GetView(row)};
}

Value value_at(const arrow::Array& array, std::int64_t row) {
  switch (array.type_id()) {
    case Type::BOOL:
      return {Value::Kind::integer, as<arrow::BooleanArray>(array).Value(row) ? 1 : 0};
    case Type::INT8: return number_at<std::int8_t>(array, row);
    case Type::INT16: return number_at<std::int16_t>(array, row);
    case Type::INT32: return number_at<std::int32_t>(array, row);
    case Type::INT64: return number_at<std::int64_t>(array, row);
    case Type::UINT8: return number_at<std::uint8_t>(array, row);
    case Type::UINT16: return number_at<std::uint16_t>(array, row);
    case Type::UINT32: return number_at<std::uint32_t>(array, row);
    case Type::UINT64: return number_at<std::uint64_t>(array, row);
    case Type::FLOAT: return number_at<float>(array, row);
    case Type::DOUBLE: return number_at<double>(array, row);
    case Type::HALF_FLOAT: {
      const auto half = arrow::util::Float16::FromBits(as<arrow::HalfFloatArray>(array).Value(row));
      return {.kind = Value::Kind::real, .real = half.ToDouble()};
    }
    case Type::DECIMAL128: {
      const int scale = static_cast<const arrow::DecimalType&>(*array.type()).scale();
      const arrow::Decimal128 decimal(as<arrow::Decimal128Array>(array).GetValue(row));
      return {.kind = Value::Kind::real, .real = decimal.ToDouble(scale)};
    }
    case Type::STRING:
    case Type::BINARY: return bytes_at<arrow::BinaryArray>(array, row);
    case Type::LARGE_STRING:
    case Type::LARGE_BINARY: return bytes_at<arrow::LargeBinaryArray>(array, row);
    case Type::STRING_VIEW:
    case Type::BINARY_VIEW: return bytes_at<arrow::BinaryViewArray>(array, row);
    case Type::FIXED_SIZE_BINARY: return bytes_at<arrow::FixedSizeBinaryArray>(array, row);
    default: throw Error("it has the type " + array.type()->ToString() + ", which is not read");
  }
}

template <class Array>
void read_list(const arrow::Array& array, std::int64_t row, Cell& cell, std::size_t depth) {
  const Array& lists = as<Array>(array);
  const std::int64_t length = lists.value_length(row);
  if (cell.shape.size() == depth) cell.shape.push_back(length);
  if (cell.shape[depth] != length)
    throw Error("its lists differ in length, so they make no tensor");
  for (std::int64_t i = 0; i < length; ++i)
    read_cell(*lists.values(), lists.value_offset(row) + i, cell, depth + 1);
}

}  // namespace

bool is_stored_file(const arrow::DataType& type) {
  return type.id() == Type::STRUCT && type.num_fields() == 2 &&
         static_cast<const arrow::StructType&>(type).GetFieldIndex("bytes") >= 0 &&
         static_cast<const arrow::StructType&>(type).GetFieldIndex("path") >= 0;
}

Column describe_column(std::string name, const arrow::DataType& type) {
  using enum Column::Content;
  const Type::type id = type.id();
  if (id == Type::DICTIONARY)
    return describe_column(std::move(name),
                           *static_cast<const arrow::DictionaryType&>(type).value_type());
  if (id == Type::EXTENSION)
    return describe_column(std::move(name),
                           *static_cast<const arrow::ExtensionType&>(type).storage_type());
  Column column{.name = std::move(name), .type = type.ToString()};
  if (id == Type::LIST || id == Type::LARGE_LIST || id == Type::FIXED_SIZE_LIST) {
    const Column inner = describe_column("", *type.field(0)->type());
    column.content = inner.content <= real ? inner.content : other;
    column.rank = inner.rank + 1;
  } else if (id == Type::BOOL) {
    column.content = boolean;
  } else if (arrow::is_integer(id)) {
    column.content = integer;
  } else if (arrow::is_floating(id) || id == Type::DECIMAL128 || id == Type::NA) {
    column.content = real;
  } else if (arrow::is_string(id) || id == Type::STRING_VIEW) {
    column.content = text;
  } else if (arrow::is_binary(id) || id == Type::BINARY_VIEW || id == Type::FIXED_SIZE_BINARY) {
    column.content = bytes;
  } else if (is_stored_file(type)) {
    column.content = image;
  }
  return column;
}

void read_cell(const arrow::Array& array, std::int64_t row, Cell& cell, std::size_t depth) {
  if (array.IsNull(row)) {
    cell.values.emplace_back();
    return;
  }
  switch (array.type_id()) {
    case Type::LIST: return read_list<arrow::ListArray>(array, row, cell, depth);
    case Type::LARGE_LIST: return read_list<arrow::LargeListArray>(array, row, cell, depth);
    case Type::FIXED_SIZE_LIST:
      return read_list<arrow::FixedSizeListArray>(array, row, cell, depth);
    case Type::EXTENSION:
      return read_cell(*as<arrow::ExtensionArray>(array).storage(), row, cell, depth);
    case Type::DICTIONARY: {
      // The array's own copy of its dictionary is made at the first use, which threads would race
      // for.
      const std::shared_ptr<arrow::Array> values = arrow::MakeArray(array.data()->dictionary);
      return read_cell(*values, as<arrow::DictionaryArray>(array).GetValueIndex(row), cell, depth);
    }
    case Type::STRUCT: {
      if (!is_stored_file(*array.type())) break;
      const std::shared_ptr<arrow::Array> bytes =
          as<arrow::StructArray>(array).GetFieldByName("bytes");
      if (bytes->IsNull(row)) throw Error("it holds only the path of a file, and not the file");
      return read_cell(*bytes, row, cell, depth);
    }
    default: break;
  }
  cell.values.push_back(value_at(array, row));
}

}  // namespace sinter::data::table
