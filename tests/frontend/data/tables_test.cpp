#include <sinter/data.h>
#include <sqlite3.h>

#include <numeric>
#include <set>

#include "frontend/data/table/blocks.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"

namespace sinter::data {
namespace {

using namespace tests;
using namespace std::string_literals;
using Names = std::vector<std::string>;
using Numbers = std::vector<double>;

/// Of all fields of all samples.
Numbers elements_of(const Dataset& table) {
  Numbers all;
  for (std::int64_t i = 0; i < table.size(); ++i) {
    for (const Tensor& field : table.get(i))
      std::ranges::copy(field.to_vector<double>(), std::back_inserter(all));
  }
  return all;
}

std::vector<int> rest_of_epoch(Loader& loader) {
  std::vector<int> all;
  for (const Batch& batch : loader)
    std::ranges::copy(batch[0].to_vector<int>(), std::back_inserter(all));
  return all;
}

/// `open` gives a table of the numbers from 0 to 2999, within that much memory.
void check_streaming(const std::function<Table(std::int64_t memory_bytes)>& open) {
  std::vector<int> in_order(3000);
  std::iota(in_order.begin(), in_order.end(), 0);
  EXPECT_TRUE(open(1 << 20).locality().runs.empty());
  const Table table = open(8000);
  ASSERT_GT(table.locality().runs.size(), 3);
  Loader plain(table, {.batch_size = 64});
  EXPECT_EQ(rest_of_epoch(plain), in_order);
  Loader shuffled(table, {.batch_size = 50, .shuffle = true});
  const std::vector<int> epoch = rest_of_epoch(shuffled);
  EXPECT_EQ(std::multiset(epoch.begin(), epoch.end()),
            std::multiset(in_order.begin(), in_order.end()));
  EXPECT_NE(epoch, in_order);
  EXPECT_NE(rest_of_epoch(shuffled), epoch);
  Loader resumed(open(8000), shuffled.options());
  resumed.seek({0, 1750});
  EXPECT_EQ(rest_of_epoch(resumed), std::vector(epoch.begin() + 1750, epoch.end()));
}

class Tables : public ReferenceTest {
 protected:
  std::filesystem::path database(const std::string& statements) const {
    sqlite3* opened = nullptr;
    sqlite3_open((folder_ / "base").c_str(), &opened);
    EXPECT_EQ(sqlite3_exec(opened, ("PRAGMA synchronous = OFF; " + statements).c_str(), nullptr,
                           nullptr, nullptr),
              SQLITE_OK);
    sqlite3_close(opened);
    return folder_ / "base";
  }

  TemporaryFolder folder_;
};

TEST_F(Tables, OfSqliteAreTheRowsThatTheQueryGave) {
  const auto path = database(
      "CREATE TABLE t(rowid, x REAL, imported TEXT, kind, file BLOB);"
      "INSERT INTO t VALUES (9, 1.5, '7', 'b', x'0100'), (8, NULL, '', 'a', x''), (7, 3, '9', 'b', "
      "x'02')");
  const Table table = from_sqlite(path, "SELECT * FROM t ORDER BY x DESC; -- all of it",
                                  {.fields = {"rowid", Field{"x", "imported"}.missing_as(-1),
                                              Field("kind").as_classes(), "file"}});
  const Table strict = from_sqlite(path, "WITH u AS (SELECT x, imported FROM t) SELECT * FROM u");
  database("DELETE FROM t WHERE x > 0");
  EXPECT_EQ(elements_of(table), (Numbers{7, 3, 9, 1, 2, 9, 1.5, 7, 1, 1, 0, 8, -1, -1, 0}));
  EXPECT_EQ(table.classes.at("kind"), (Names{"a", "b"}));
  EXPECT_EQ(strict.get(0)[1].dtype(), i64);
  EXPECT_TRUE(fails_with([&] { strict.get(1); }, {"row 2, column 'x'", "missing_as"}));
  for (const char* query : {"DELETE FROM t RETURNING x", "SELECT 1; SELECT 2", " "})
    EXPECT_TRUE(
        fails_with([&] { from_sqlite(path, query); }, {"one statement that only gives rows"}))
        << query;
  EXPECT_TRUE(fails_with([&] { from_sqlite(path, "SELECT y FROM t"); }, {"no such column: y"}));
  EXPECT_TRUE(fails_with([&] { from_sqlite(path, "SELECT x FROM t WHERE 0"); }, {"no rows"}));
  EXPECT_TRUE(
      fails_with([&] { from_sqlite(folder_ / "none", "SELECT 1"); }, {"none", "No such file"}));
  check_streaming([&](std::int64_t bytes) {
    return from_sqlite(
        path, "WITH n(i) AS (VALUES(0) UNION ALL SELECT i + 1 FROM n LIMIT 3000) SELECT i FROM n",
        {.memory_bytes = bytes});
  });
}

/// Parts of four blocks, which count how many of them are made and are alive.
struct CountingSource final : table::Source {
  struct Counted final : table::Block {
    explicit Counted(std::shared_ptr<int> counter) : made(std::move(counter)) { ++*made; }
    void read(int /*column*/, std::int64_t /*row*/, table::Cell& /*cell*/) const override {}
    std::string place(std::int64_t /*row*/) const override { return ""; }
    std::shared_ptr<int> made;
  };
  struct Maker final : table::Cursor {
    explicit Maker(const std::shared_ptr<int>& counter) : made(counter) {}
    std::shared_ptr<const table::Block> next() override { return std::make_shared<Counted>(made); }
    const std::shared_ptr<int>& made;
  };
  std::vector<table::Part> choose(const std::vector<int>& /*wanted*/) override {
    return {100, {40, 400, 10}};
  }
  std::unique_ptr<table::Cursor> open(std::size_t /*part*/) const override {
    return std::make_unique<Maker>(made);
  }

  std::shared_ptr<int> made = std::make_shared<int>(0);
};

TEST_F(Tables, ThatStreamStayInTheirMemoryAndAreReadAboutOnce) {
  auto source = std::make_unique<CountingSource>();
  const std::shared_ptr<int> made = source->made;
  table::Blocks blocks(std::move(source), {}, 3200);
  const Dataset rows(
      blocks.rows(),
      [&](std::int64_t row) {
        blocks.find(row);
        EXPECT_LE(made.use_count(), 2 + 32);
        return Sample();
      },
      blocks.locality());
  const auto blocks_read = [&](const Dataset& dataset) {
    *made = 0;
    Loader loader(dataset, {.batch_size = 100, .shuffle = true, .prefetch = 0});
    while (loader.next()) {
    }
    return *made;
  };
  EXPECT_EQ(blocks_read(rows), 400);
  EXPECT_LT(blocks_read(rows.map(std::identity()).shuffle(1).split(0.9).first), 600);
}

class ArrowTables : public Tables {
 protected:
  void SetUp() override {
    if (!SINTER_HAS_ARROW) GTEST_SKIP() << "it was built without Arrow";
  }

  Table csv(const std::string& contents, const TableOptions& options = {},
            const CsvFormat& format = {}) const {
    ir::write_file(folder_ / "a.csv", contents, ir::Durability::unflushed);
    return from_csv(folder_ / "a.csv", options, format);
  }

  const std::filesystem::path files_ = SINTER_DATA_FILES;
};

TEST_F(ArrowTables, OfHuggingFaceLoadAsTheyLie) {
  const Table train = from_parquet(files_ / "hub", {}, "train");
  ASSERT_EQ(train.size(), 7);
  EXPECT_EQ(train.columns, (Names{"image", "label", "audio"}));
  EXPECT_EQ(train.classes.at("label"), (Names{"cat", "dog", "eel"}));
  for (int i = 0; i < 7; ++i) {
    const Sample sample = train.get(i);
    EXPECT_EQ(sample[0].shape(), (Shape{3, 2, 3}));
    EXPECT_EQ(sample[0].to_vector<int>()[0], i);
    EXPECT_EQ(sample[1].item<int>(), i % 3);
    EXPECT_TRUE(holds(sample[2], {1, i + 1}, Numbers(i + 1, i / 128.0)));
  }
  EXPECT_EQ(
      elements_of(from_parquet(files_ / "hub", {.fields = {"image"}, .images = {3, 1, 1}}, "test")),
      (Numbers{7, 100, 200, 8, 100, 200}));
  EXPECT_TRUE(fails_with([&] { from_parquet(files_ / "hub"); }, {"splits 'test', 'train'"}));
  EXPECT_TRUE(fails_with([&] { from_parquet(files_ / "hub", {}, "dev"); }, {"no split 'dev'"}));

  namespace fs = std::filesystem;
  fs::copy(files_ / "hub", folder_.path(), fs::copy_options::recursive);
  const Table opened = from_parquet(folder_.path(), {}, "train");
  const fs::path second = folder_ / "data/train-00001-of-00002.parquet";
  fs::resize_file(second, 500);
  EXPECT_TRUE(fails_with([&] { opened.get(6); }, {"00001-of", "has changed"}));
  EXPECT_TRUE(fails_with([&] { from_parquet(second); }, {"00001-of", "magic bytes"}));
  ir::write_file(second, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
  EXPECT_TRUE(fails_with([&] { from_parquet(folder_.path(), {}, "train"); }, {"Git LFS"}));
  fs::remove(second);
  EXPECT_TRUE(fails_with([&] { from_parquet(folder_.path(), {}, "train"); }, {"1 of the 2 files"}));
  fs::copy(folder_ / "data", folder_ / "other");
  EXPECT_TRUE(
      fails_with([&] { from_parquet(folder_.path(), {}, "test"); }, {"subsets 'data', 'other'"}));
}

TEST_F(ArrowTables, OfParquetHaveManyKindsOfColumn) {
  const auto only = [&](const Field& field) {
    return from_parquet(files_ / "kinds.parquet", {.fields = {field}});
  };
  EXPECT_EQ(elements_of(only(Field{"small", "price", "flag", "answer.end"}.missing_as(9))),
            (Numbers{-1, 1.25, 1, 6, 9, -2.5, 0, 9, 3, 9, 1, 2}));
  EXPECT_EQ(elements_of(only(Field("real").as(f64).missing_as(7))), (Numbers{0.5, 1e300, 7}));
  EXPECT_EQ(elements_of(only(Field("word").as_classes())), (Numbers{0, 1, 0}));
  EXPECT_EQ(only("flag").get(0)[0].dtype(), boolean);
  EXPECT_TRUE(holds(only("text").get(0)[0], {3}, {'o', 'n', 'e'}));
  EXPECT_TRUE(holds(only("tokens").get(1)[0], {0}, {}));
  EXPECT_TRUE(holds(only("grid").get(0)[0], {2, 2}, {1, 2, 3, 4}));
  const auto refuses = [&](const Field& field, const char* cause) {
    return fails_with([&] { elements_of(only(field)); }, {"kinds.parquet", cause});
  };
  EXPECT_TRUE(refuses("small", "row 2, column 'small': the value is missing"));
  EXPECT_TRUE(refuses("real", "row 3, column 'real': the value is missing"));
  EXPECT_TRUE(refuses("text", "row 3, column 'text': the value is missing"));
  EXPECT_TRUE(refuses(Field("tokens").missing_as(0), "a list is missing"));
  EXPECT_TRUE(refuses("grid", "differ in length"));
  EXPECT_TRUE(refuses(Field("small").as(u8), "-1 is no u8"));
  EXPECT_TRUE(refuses(Field("price").as(i64), "1.25 is no i64"));
  EXPECT_TRUE(refuses(Field("word").as_classes({"b"}), "'ä' is none of its 1 classes"));
  EXPECT_TRUE(refuses({"small", "word"}, "'word' does not hold numbers"));
  EXPECT_TRUE(refuses("day", "date32"));
  EXPECT_TRUE(refuses("Day", "no column 'Day', but 'small', "));
  check_streaming([&](std::int64_t bytes) {
    return from_parquet(files_ / "numbers.parquet", {.memory_bytes = bytes});
  });
}

TEST_F(ArrowTables, OfCsvAreTheSameHoweverASpreadsheetSavedThem) {
  const Names files{
      "size,weight,kind\n1200,0.5,a\n-3,1.125,\"b,\"\"c\"\n",
      "\xEF\xBB\xBFsize,weight,kind\r\n1200,0.5,a\r\n-3,1.125,\"b,\"\"c\"",
      "size;weight;kind\r1.200;0,5;a\r-3;1,125;\"b,\"\"c\"\r",
      "sep=;\nsize;weight;kind\n1 200;,5;a\n\u22123;1125E-3;\"b,\"\"c\"\n",
      "Stock, March\n\nsize\tweight\tkind\n1,200\t0.50\ta\n\n\t\n-3\t1.125\tb,\"c\n\n",
      ",,,,\n,Stock,,,\n,Made by,Ann,,\n,,,,\n, size , weight,kind,\n"s +
          ",\"1,200\", 0.5 ,a ,\n,,,,\n,-3,1.125,\"b,\"\"c\",\n"};
  for (const std::string& file : files) {
    for (const std::int64_t bytes : {1, 1 << 20}) {
      const Table table = csv(
          file, {.fields = {"size", "weight", Field("kind").as_classes()}, .memory_bytes = bytes});
      EXPECT_EQ(table.columns, (Names{"size", "weight", "kind"})) << file;
      EXPECT_EQ(table.classes.at("kind"), (Names{"a", "b,\"c"})) << file;
      EXPECT_EQ(elements_of(table), (Numbers{1200, 0.5, 0, -3, 1.125, 1})) << file;
      EXPECT_EQ(table.get(0)[0].dtype(), i64);
    }
  }
  EXPECT_EQ(csv(",x\n0,TRUE\n1,False\n").columns, (Names{"Unnamed: 0", "x"}));
  EXPECT_EQ(elements_of(csv("text\na;b\nc\nd\n")), (Numbers{'a', ';', 'b', 'c', 'd'}));
  EXPECT_EQ(elements_of(csv("1,2\n3,4\n", {}, {.header_line = 0})), (Numbers{1, 2, 3, 4}));
  EXPECT_EQ(
      elements_of(csv("x;y\n1,234;5\n", {.fields = {Field("x").as(f64)}}, {.decimal_mark = ','})),
      Numbers{1.234});
  EXPECT_EQ(elements_of(csv("x,y\n?,NA\n2,\n3,4\n", {.fields = {Field{"x", "y"}.missing_as(-1)}},
                            {.missing = {"?", "NA"}})),
            (Numbers{-1, -1, 2, -1, 3, 4}));
  std::string long_file = "number,note\r\n";
  for (int i = 0; i < 3000; ++i) long_file += text("{},\"two\r\nlines\"\r\n", i);
  check_streaming([&](std::int64_t bytes) {
    return csv(long_file, {.fields = {"number"}, .memory_bytes = bytes});
  });
  EXPECT_TRUE(fails_with([&] { csv(long_file + "oops,\r\n", {.memory_bytes = 8000}); },
                         {"line 6002 has 'oops'"}));
}

TEST_F(ArrowTables, OfCsvNameWhatIsAmbiguousOrMissing) {
  const std::vector<std::pair<std::string, const char*>> files{
      {"x,y\n1,2\n\n3,\n", "line 4, column 'y': the value is missing"},
      {"x,y\n1,2\n3,NA\n", "line 3, column 'y': the value is missing"},
      {"x,y\n1,2\n3,4\n5,\x1b[2J\n", "line 4 has '\xEF\xBF\xBD[2J'"},
      {"x;y\n1,234;5\n", "line 2 has '1,234', whose mark"},
      {"x;y\n1,5;5\n2.5;6\n", "cannot be read as numbers: line 2 has '1,5'"},
      {"x,y\n1,2\n3\n4,5\n", "line 3 has 1 cells"},
      {"x,y\na,2\nb,3\nTotal,5\n", "line 4 holds the totals"},
      {"1,2\n3,4\n", "line 1 has numbers"},
      {"x,y\n1,2,3\n4,5,6\n", "line 1 names 2 columns, but most lines have 3"},
      {"x,,z\na,b,c\nd,e,f\n", "line 1 names 2 columns"},
      {"x,y;z\n1,2;3\n", "both ',' and ';'"},
      {"x,y\n1,a\n2,\"b\n3,c\n", "line 3 has a quote that is never closed"},
      {"x,y\n1,gr\xFCn\n", "line 2, column 'y': it is not UTF-8"},
      {std::string("\xFF\xFEx\0\n\0", 6), "UTF-16"},
      {"PK\3\4", "workbook"},
      {"x,y\n", "no rows"}};
  for (const auto& [file, cause] : files)
    EXPECT_TRUE(fails_with([&] { elements_of(csv(file)); }, {"a.csv", cause})) << file;
}

}  // namespace
}  // namespace sinter::data
