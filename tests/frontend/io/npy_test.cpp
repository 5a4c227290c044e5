#include <sinter/npy.h>

#include "tests/support/compare.h"
#include "tests/support/shell.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

/// NumPy itself writes and reads the files.
class Npy : public ReferenceTest {
 protected:
  void SetUp() override {
    if (run_in(folder.path(), python + " -c 'import numpy'").status != 0) {
      GTEST_SKIP() << "Debian's python3-numpy is not installed";
    }
  }
  std::string numpy(const std::string& script) const {
    ir::write_file(folder / "script.py", "import numpy as np, zipfile\n" + script);
    const Outcome outcome = run_in(folder.path(), python + " script.py");
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return outcome.output;
  }

  const std::string python = "/usr/bin/python3";
  TemporaryFolder folder;
};

const std::map<std::string, DType> codes{{"b1", boolean}, {"i1", i8},   {"i2", i16}, {"i4", i32},
                                         {"i8", i64},     {"u1", u8},   {"u2", u16}, {"u4", u32},
                                         {"u8", u64},     {"f2", f16},  {"f4", f32}, {"f8", f64},
                                         {"c8", c64},     {"c16", c128}};

Tensor counted(DType dtype) {
  return astype(reshape(arange(24), {2, 3, 4}), dtype);
}

TEST_F(Npy, ReadsEveryDtypeInEitherOrderOfBytesAndOfAxes) {
  numpy(R"(
for code in 'b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16'.split():
    x = np.arange(24).reshape(2, 3, 4)
    np.save(code, x.astype('<' + code))
    np.save(code + 'turned', np.asfortranarray(x.astype('>' + code)))
)");
  for (const auto& [code, dtype] : codes) {
    EXPECT_TRUE(is_equal(load_npy(folder / (code + ".npy")), counted(dtype))) << code;
    EXPECT_TRUE(is_equal(load_npy(folder / (code + "turned.npy")), counted(dtype))) << code;
  }
}

TEST_F(Npy, ReadsEachVersionAndArchivesHoweverTheyWereMade) {
  numpy(R"(
arrays = {'a/é b': np.arange(24, dtype='f4').reshape(2, 3, 4), 'one': np.float64(2.5),
          'none': np.zeros((3, 0), 'i4', order='F')}
np.savez('plain', **arrays)
np.savez_compressed('compressed', **arrays)
zipfile.ZIP64_LIMIT = zipfile.ZIP_FILECOUNT_LIMIT = 0
with zipfile.ZipFile('zip64.npz', 'w') as archive:
    archive.writestr('a/', '')
    archive.writestr('__MACOSX/._one.npy', 'attributes')
    for version, (name, x) in enumerate(arrays.items(), 1):
        with archive.open(name + '.npy', 'w', force_zip64=True) as member:
            np.lib.format.write_array(member, np.asanyarray(x), (version, 0))
header = b'{"shape": (2L,), "fortran_order": False, "descr": "|b1"}\n'
open('old.npy', 'wb').write(b'\x93NUMPY\1\0' + bytes([len(header), 0]) + header + b'\0\7')
)");
  for (const char* name : {"plain.npz", "compressed.npz", "zip64.npz"}) {
    const std::map<std::string, Tensor> arrays = load_npz(folder / name);
    ASSERT_EQ(arrays.size(), 3) << name;
    EXPECT_TRUE(is_equal(arrays.at("a/é b"), counted(f32)));
    EXPECT_TRUE(holds(arrays.at("one"), {}, {2.5}));
    EXPECT_TRUE(holds(arrays.at("none"), {3, 0}, {}));
  }
  EXPECT_TRUE(holds(load_npy(folder / "old.npy"), {2}, {0, 1}));
}

TEST_F(Npy, WritesWhatNumPyReads) {
  std::map<std::string, Tensor> arrays;
  for (const auto& [code, dtype] : codes) arrays[code] = counted(dtype);
  arrays["f4"] = counted(bf16);
  save_npz(folder / "all.npz", arrays);
  save_npz(folder / "odd.npz", {{"é/x", zeros({0, 2})}});
  save_npz(folder / "empty.npz", {});
  save_npy(folder / "one.npy", full({}, 7));
  EXPECT_EQ(numpy(R"(
arrays = np.load('all.npz')
print(sum(x.dtype == code and np.array_equal(x, np.arange(24).reshape(2, 3, 4).astype(code))
          for code, x in arrays.items()))
print(np.load('odd.npz')['é/x'].shape, len(np.load('empty.npz')), np.load('one.npy') == 7)
)"),
            "14\n(0, 2) 0 True\n");
  EXPECT_TRUE(load_npz(folder / "empty.npz").empty());
}

TEST_F(Npy, NamesWhatIsWrongWithAFile) {
  numpy(R"(
np.save('whole', np.arange(100))
np.savez('whole', x=np.arange(100))
np.save('dates', np.zeros(2, 'M8[D]'))
np.save('objects', np.array([{}]))
np.save('fields', np.zeros(2, [('a', 'f4')]))
npy, npz = open('whole.npy', 'rb').read(), open('whole.npz', 'rb').read()
open('short.npy', 'wb').write(npy[:-1])
open('huge.npy', 'wb').write(npy.replace(b'(100,), }          ', b'(1000000000000,), }'))
open('later.npy', 'wb').write(npy.replace(b'NUMPY\1', b'NUMPY\4'))
open('short.npz', 'wb').write(npz[:-30])
open('damaged.npz', 'wb').write(npz[:500] + b'?' + npz[501:])
open('page.npy', 'w').write('<!DOCTYPE html>')
)");
  for (const auto& [name, cause] :
       std::map<std::string, std::string>{{"dates.npy", "its dtype is '<M8[D]'"},
                                          {"objects.npy", "Python objects"},
                                          {"fields.npy", "structured"},
                                          {"short.npy", "cut off"},
                                          {"huge.npy", "cut off"},
                                          {"later.npy", "version 4"},
                                          {"page.npy", "HTML"},
                                          {"whole.npz", "ZIP archive"},
                                          {"script.py", "not a .npy file"},
                                          {"absent.npy", "No such file"}}) {
    const std::filesystem::path path = folder / name;
    EXPECT_TRUE(fails_with([&] { load_npy(path); }, {name, cause}));
  }
  EXPECT_TRUE(fails_with([&] { load_npz(folder / "short.npz"); }, {"short.npz", "cut off"}));
  EXPECT_TRUE(fails_with([&] { load_npz(folder / "damaged.npz"); }, {"x.npy", "damaged"}));
  EXPECT_TRUE(fails_with([&] { load_npz(folder / "whole.npy"); }, {"not an .npz file"}));
}

}  // namespace
}  // namespace sinter::tests
