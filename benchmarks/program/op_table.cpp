// Sinter's side of `./dev bench --op-table`. benchmarks/driver/op_table.py says what it is asked.

#include <algorithm>

#include "serve.h"
#include "tests/frontend/op_table/op_cases.h"

namespace bench {
namespace {

using sn::tests::OpCase;
using Function = std::function<Tensor(const Tensors&)>;

Json described(const sn::TensorSpec& spec) {
  Json shape = Json::array();
  for (const sn::Dim& extent : spec.shape) shape.push_back(to_string(extent));
  return {{"shape", shape}, {"dtype", to_string(spec.dtype)}};
}

Json list_rows(const Json& /*request*/) {
  constexpr std::array fills{"any", "any", "positive", "near_one", "small", "index", "index"};
  Json rows;
  for (const OpCase* row : sn::tests::op_cases()) {
    const std::vector<sn::TensorSpec> specs = input_specs(*row, row->dtypes[0]);
    Json inputs;
    for (std::size_t i = 0; i < specs.size(); ++i) {
      inputs.push_back(described(specs[i]));
      inputs[i]["fill"] = fills.at(static_cast<std::size_t>(row->inputs[i].fill));
      inputs[i]["limit"] = to_string(row->inputs[i].limit);
    }
    rows.push_back({{"name", row->name},
                    {"inputs", inputs},
                    {"output", described(sn::trace(row->apply, specs).outputs().at(0))},
                    {"has_derivative", row->derivative == OpCase::Derivative::checked}});
  }
  return {{"rows", rows}};
}

/// The row, for operands that lie as the request says.
Function laid_out(const Function& apply, const Json& request) {
  if (request.at("variant") == "transposed") {
    return [apply](Tensors x) {
      for (Tensor& each : x) each = sn::transpose(each);
      return apply(x);
    };
  }
  if (request.at("variant") != "mapped") return apply;
  return [apply, axis = request.at("mapped_axis").get<int>(),
          place = request.at("result_axis").get<int>()](Tensors x) {
    for (Tensor& each : x) each = sn::moveaxis(each, std::min(axis, each.rank() - 1), 0);
    return sn::moveaxis(sn::vmap(apply)(x), 0, place);
  };
}

/// The last of `x` is the cotangent.
Tensors gradients_of(const Function& apply, Tensors x) {
  const Tensor cotangent = x.back();
  x.pop_back();
  const auto is_real = [](const Tensor& each) { return is_floating(each.dtype()); };
  Tensors primals;
  std::ranges::copy_if(x, std::back_inserter(primals), is_real);
  const auto of_primals = [&](const Tensors& given) {
    Tensors all = x;
    auto next = given.begin();
    for (Tensor& each : all) {
      if (is_real(each)) each = *next++;
    }
    return Tensors{apply(all)};
  };
  return sn::vjp(of_primals, primals, Tensors{cotangent}).second;
}

Work load_row(const Json& request, const Inputs& inputs) {
  const auto& rows = sn::tests::op_cases();
  const auto row = std::ranges::find(rows, request.at("name").get<std::string>(), &OpCase::name);
  if (row == rows.end()) throw sn::Error("the op table has no row " + request.at("name").dump());
  const auto compiled =
      sn::compile([apply = laid_out((*row)->apply, request),
                   is_backward = request.at("is_backward").get<bool>()](const Tensors& x) {
        return is_backward ? gradients_of(apply, x) : Tensors{apply(x)};
      });
  return {[compiled, x = inputs.tensors] { return compiled(x); }};
}

}  // namespace
}  // namespace bench

int main(int argc, char** /*argv*/) {
  return bench::serve(argc, {bench::load_row, bench::list_rows});
}
