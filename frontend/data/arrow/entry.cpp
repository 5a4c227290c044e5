#include <sinter/export.h>

#include "frontend/data/arrow/readers.h"

extern "C" SINTER_API const sinter::data::table::ArrowModule sinter_arrow_module{
    sinter::data::table::split_csv, sinter::data::table::open_parquet};
