#pragma once

#include <cstdint>
#include <vector>

namespace sinter::schedulers {

/// One pass of Stockham's algorithm, whose transforms are short enough for scratch or shared
/// memory. It takes pairs of [lines, length, rest, width] to [lines, rest, length, width]. A whole
/// transform is one pass, or one for each factor of its length, in which `rest` is the product of
/// the later factors and `width` has taken in the earlier ones.
///
/// The kernel has no instructions, only these scalars. Its buffers are the source and the
/// destination, which may be the same memory if `rest` is 1.
struct FourierPass {
  enum Scalar : std::uint8_t {
    lines,
    length,
    rest,
    width,
    /// 1, or -1 for the inverse: imaginary parts are multiplied by it on the way in and out.
    sign,
    /// Results are divided by it, or by its root if the next is not 0.
    divisor,
    takes_root,
    /// How many transforms a task does.
    together,
    /// For each of `radices`, the number of its stages.
    first_count,
  };

  /// `rest` and `width` are 1, and a task's transforms are whole rows. Otherwise they are columns.
  bool reads_rows = false;
  /// `width` is 1.
  bool writes_rows = false;
  /// `rest` is not 1, so results are turned for the next pass.
  bool turns = false;
  /// For a real signal of `2 * length` samples, which are taken as pairs: the source, or the
  /// destination, has its `length + 1` bins.
  bool reads_bins = false;
  bool writes_bins = false;
  /// It transforms nothing, and only goes between those bins and the transform of the pairs. A task
  /// is then `together` bins of one line, and their mirror images.
  bool only_converts = false;
  std::vector<int> radices;

  static void fields(auto& self, auto&& field) {
    field("reads_rows", self.reads_rows);
    field("writes_rows", self.writes_rows);
    field("turns", self.turns);
    field("reads_bins", self.reads_bins);
    field("writes_bins", self.writes_bins);
    field("only_converts", self.only_converts);
    field("radices", self.radices);
  }
};

}  // namespace sinter::schedulers
