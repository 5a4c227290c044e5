#include <gtest/gtest.h>

#include "tests/support/shell.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

TEST(TableExample, LearnsFromAQueryAndRunsFromC) {
  const TemporaryFolder folder;
  // The query makes its own rows, whose columns have very different scales.
  const Outcome trained = run_in(
      folder.path(),
      "python3 -c \"import sqlite3; sqlite3.connect('base').execute('CREATE TABLE t(x)')\" && "
      "'" SINTER_EXAMPLES_DIR
      "/table' base side --epochs 20 --learning-rate 0.02 --device cpu --query \""
      "WITH n(i) AS (VALUES(0) UNION ALL SELECT i + 1 FROM n LIMIT 600),"
      " points AS (SELECT 5000 + i * 37 % 101 * 10 AS x, i * 53 % 103 / 1000.0 AS y FROM n)"
      " SELECT *, iif((x > 5500) = (y > 0.051), 'same', 'other') AS side FROM points\"");
  ASSERT_EQ(trained.status, 0) << trained.errors;
  EXPECT_NE(trained.output.find("validation f1 0.9"), std::string::npos) << trained.output;
  EXPECT_EQ(ir::read_file(folder / "model/classes.txt"), "other\nsame\n");
  const Outcome predicted = run_in(folder.path(), "cc -std=c11 -Wall -Werror '" SINTER_TABLE_PREDICT
                                                  "' -Imodel model/libmodel.a -lm -o predict && "
                                                  "./predict 5900 0.09 && ./predict 5900 0.01");
  EXPECT_TRUE(predicted.output.starts_with("class 1,")) << predicted.output << predicted.errors;
  EXPECT_NE(predicted.output.find("\nclass 0,"), std::string::npos) << predicted.output;
}

}  // namespace
}  // namespace sinter::tests
