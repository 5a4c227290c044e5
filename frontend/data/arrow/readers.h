#pragma once

#include <arrow/status.h>
#include <sinter/error.h>

#include "frontend/data/arrow/entry.h"

namespace sinter::data::table {

Records split_csv(std::string_view text, char delimiter, int width);
std::unique_ptr<ParquetSource> open_parquet(const std::vector<std::filesystem::path>& files,
                                            std::int64_t block_bytes);

inline void check(const arrow::Status& status) {
  if (!status.ok()) throw Error(status.message());
}

}  // namespace sinter::data::table
