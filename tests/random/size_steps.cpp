#include "tests/random/size_steps.h"

#include <sinter/control_flow.h>

#include "tests/random/operands.h"

namespace sinter::tests {
namespace {

/// `x` followed by `times` more slices on `axis`, each the sum of all before it.
Tensor grown(const Tensor& x, int axis, const Tensor& times) {
  using Carry = std::pair<Tensor, Tensor>;
  const auto step = [&](const Carry& now) {
    const Tensor total = astype(sum(now.second, axis, keep_dims), x.dtype());
    return Carry(now.first + 1, concatenate({now.second, total}, axis));
  };
  return while_loop([&](const Carry& now) { return now.first < times; }, step,
                    Carry(zeros_like(times), x))
      .second;
}

Tensor doubled_or_thinned(const Tensor& x, int axis, const Tensor& choice, const Tensor& marks) {
  return cond(
      choice > 0, [&] { return concatenate({x, flip(x)}, axis); },
      [&] { return compress(marks > 0, x, axis); });
}

}  // namespace

Value selecting(Recorder& r, const Value& given, const Value& other) {
  const Value x = with_rank(r, given, 1);
  const int axis = some_axis(r, x);
  const Dim extent = x.shape(axis);
  const std::int64_t most = r.most(extent);
  const bool has_room = r.room(x.elements()) >= 3 && most > 0;
  const int least = r.among({-5, -2, 0, 0, 0, 3, 5});
  const auto along = [&](const Value& result, std::int64_t limit) {
    r.note_size(result.shape(axis), limit);
    return result;
  };
  const int kind = r.below(8);
  if (kind == 0) {
    const Value y = r.input({}, i64, Fill::positions);
    return along(LET(narrow(x, axis, 0, to_dim(y % (extent + 1), {extent})), x, axis, y, extent),
                 most);
  }
  if (kind == 1) {
    const Value y = r.input(x.shape(), i32, Fill::whole);
    const Value z = filling(r, other, x.shape(), x.dtype());
    return LET(index_put(x, y > least, flip(z[y > least])), x, y, z, least);
  }
  if (kind == 2 && has_room && r.may_loop()) {
    const Value y = r.input({}, i64, Fill::positions);
    return along(LET(grown(x, axis, y % 3), x, axis, y), most + 2);
  }
  if (kind == 3 && !may_be_empty(extent)) {
    const Value y = r.input({extent}, i32, Fill::positions);
    return along(LET(take(x, unique(y % extent), axis), x, y, extent, axis), most);
  }
  const Value y = r.input({extent}, i32, Fill::whole);
  if (kind == 4 && has_room) return along(LET(repeat(x, abs(y) % 3, axis), x, y, axis), 2 * most);
  if (kind == 5 && has_room) {
    const Value z = r.input({}, i32, Fill::whole);
    return along(LET(doubled_or_thinned(x, axis, z, y), x, axis, z, y), 2 * most);
  }
  Value some = along(LET(compress(y > least, x, axis), x, y, least, axis), most);
  if (kind < 7 || may_be_empty(extent)) return some;
  // Steps that need an element can follow this one.
  return LET(concatenate({some, narrow(x, axis, 0, 1)}, axis), some, x, axis);
}

}  // namespace sinter::tests
