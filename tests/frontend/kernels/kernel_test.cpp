#include <cstring>

#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "tests/frontend/kernels/pipelines.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

constexpr const char* square_ptx = R"(
.version 7.0
.target sm_70
.address_size 64
// Only this .entry counts.
.visible .entry square(.param .u64 x, .param .u64 y, .param .u64 twice, .param .u64 k) {
  .reg .b64 %a<8>;
  .reg .b32 %block;
  .reg .f32 %f<4>;
  mov.u32 %block, %ctaid.x;
  mul.wide.u32 %a0, %block, 4;
  ld.param.u64 %a1, [x];
  ld.param.u64 %a2, [y];
  ld.param.u64 %a3, [twice];
  ld.param.u64 %a4, [k];
  add.u64 %a1, %a1, %a0;
  add.u64 %a2, %a2, %a0;
  add.u64 %a3, %a3, %a0;
  ld.global.f32 %f0, [%a1];
  cvt.rn.f32.s64 %f1, %a4;
  mul.rn.f32 %f2, %f0, %f0;
  mul.rn.f32 %f2, %f2, %f1;
  add.rn.f32 %f3, %f0, %f0;
  st.global.f32 [%a2], %f2;
  st.global.f32 [%a3], %f3;
  ret;
})";

constexpr const char* square_glsl = R"(#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 1) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(binding = 0) uniform Arguments { Floats x; Floats y; Floats twice; int64_t k; };
void main() {
  uint i = gl_WorkGroupID.x;
  y.at[i] = x.at[i] * x.at[i] * float(k);
  twice.at[i] = 2 * x.at[i];
})";

HalideCode pipeline(const std::string& name) {
  HalideCode code;
  from_pipelines<void(const std::string&, HalideCode&)>("make_pipeline")(name, code);
  return code;
}

std::vector<std::uint32_t> spirv_from(const std::string& glsl) {
  const TemporaryFolder folder;
  ir::write_file(folder / "k.comp", glsl, ir::Durability::unflushed);
  const Outcome made =
      run_in(folder.path(), "glslangValidator --target-env vulkan1.2 k.comp -o k.spv");
  if (made.status != 0) fail("glslang: {}{}", made.output, made.errors);
  const std::string bytes = ir::read_file(folder / "k.spv");
  std::vector<std::uint32_t> words(bytes.size() / 4);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

const Kernel& square_kernel() {
  static const Kernel kernel{"square", pipeline("square"), square_ptx, spirv_from(square_glsl)};
  return kernel;
}

Tensors call_square(const Tensor& x, const Kernel& kernel = square_kernel()) {
  return call_kernel(kernel, {x}, {{f32, x.shape()}, {f32, x.shape()}},
                     {.sizes = {3}, .blocks = x.shape(0), .threads = 1});
}

Tensor three_squares(const Tensor& x) {
  return custom_vjp([](const Tensor& v) { return call_square(v)[0]; },
                    [](const Tensors& primals, const Tensors& cotangents, const Tensors&) {
                      return Tensors{3 * call_square(primals[0])[1] * cotangents[0]};
                    })(x);
}

Tensor blurred(const std::string& schedule, const Tensor& image, int margin = 2) {
  return call_kernel({"blur", pipeline(schedule)}, {image},
                     {{f32, {image.shape(0) - margin, image.shape(1) - margin}}})[0];
}

Tensor ramp(const Shape& shape) {
  return reshape(astype(arange(shape.elements()) % 17, f32), shape);
}

Graph traced_square() {
  return trace([](const Tensor& x) { return three_squares(x + 1) - 2; },
               {{"x", f32, {Dim("n", 0, 99)}}});
}

class UserKernel : public DeviceTest {};
SINTER_ON_COMPILING_DEVICES(UserKernel);

TEST_P(UserKernel, RunsUnderTransformsAndFromAFile) {
  const Tensor x = ramp({37});
  const Tensors both = call_square(x * 2);
  EXPECT_TRUE(is_close(both[0] + both[1], 12 * x * x + 4 * x, {}));
  EXPECT_TRUE(is_close(grad([](const Tensor& v) { return sum(three_squares(v)); })(x), 6 * x, {}));
  const Tensor rows = ramp({3, 5});
  EXPECT_TRUE(is_close(vmap(three_squares)(rows), 3 * rows * rows, {}));

  const TemporaryFolder folder;
  save_graph(traced_square(), folder / "g.json");
  EXPECT_TRUE(fails_with([&] { load_graph(folder / "g.json"); }, {"square", "allows_kernels"}));
  const Graph loaded = load_graph(folder / "g.json", {.allows_kernels = true});
  EXPECT_TRUE(is_close(loaded({x})[0], 3 * (x + 1) * (x + 1) - 2, {}));
  EXPECT_EQ(loaded({ramp({0})})[0].to_vector<float>().size(), 0);
  const std::int64_t compiled = stats().kernels_compiled;
  EXPECT_EQ(call_square(tensor({1.0F, 2.0F}))[0].to_vector<float>(), (std::vector<float>{3, 12}));
  EXPECT_EQ(stats().kernels_compiled, compiled);
}

/// Gives 3 x^2, which is easy to tell from what it replaces.
Claim squaring(const std::string& operation) {
  return {operation, [](const NamedOperation& use) {
            return reshape(call_square(flatten(use.operands[0]))[0], use.shape);
          }};
}

TEST_P(UserKernel, ClaimsAnOperationAndKeepsItsDerivative) {
  const Tensor x = ramp({4, 5}) / 8 - 1;
  const nn::Sequential model{nn::GELU(), nn::Tanh()};
  const Tensor ours = model(x);
  const auto claimed = with_claims(model, {squaring("gelu")});
  const Tolerance rounding{1e-5, 1e-6};
  EXPECT_TRUE(is_close(claimed(x), tanh(3 * x * x), rounding));
  EXPECT_TRUE(is_close(compile(claimed)(x), tanh(3 * x * x), rounding));
  EXPECT_TRUE(is_close(model(x), ours, {}));
  const auto slopes = [&](const auto& f) {
    return grad([&](const Tensor& v) { return sum(f(v)); })(x);
  };
  const nn::GELU alone;
  EXPECT_TRUE(is_close(slopes(with_claims(alone, {squaring("gelu")})), slopes(alone), rounding));
  const Claim with_own{"gelu", [](const NamedOperation& use) {
                         return reshape(three_squares(flatten(use.operands[0])), use.shape);
                       }};
  EXPECT_TRUE(is_close(slopes(with_claims(alone, {with_own})), 6 * x, rounding));

  // In a loop, with a symbolic size, and through a file.
  const Graph graph = trace(
      [](const Tensor& rows) {
        const auto step = [](const Tensor& total, const Tensor& row) {
          return std::pair(total + layer_norm(row), std::tuple());
        };
        return scan(step, zeros({5}), rows).first;
      },
      {{"rows", f32, {Dim("n", 1, 9), 5}}});
  const TemporaryFolder folder;
  save_graph(with_claims(graph, {squaring("layer_norm")}), folder / "g.json");
  EXPECT_TRUE(is_close(load_graph(folder / "g.json", {.allows_kernels = true})({x})[0],
                       sum(3 * x * x, 0), rounding));
  EXPECT_TRUE(is_close(graph({x})[0], sum(layer_norm(x), 0), {1e-4, 1e-5}));
}

TEST(UserClaims, FindWhatAnExporterSpelledOutAndMayDecline) {
  const DefaultDevice device(Device::reference());
  const Graph bert = load_onnx(SINTER_EXPORTED_BERT, {.dims = {{"batch", 2}, {"length", 5}}});
  // Its weights are among them.
  Tensors inputs;
  for (const auto& [name, dtype, shape] : bert.inputs())
    inputs.push_back(is_floating(dtype) ? 0.3 * sin(ramp(shape) + inputs.size())
                                        : ones(shape, dtype));
  int uses = 0;
  const auto attention = [&](double factor) {
    return Claim{"scaled_dot_product_attention", [&uses, factor](const NamedOperation& use) {
                   ++uses;
                   EXPECT_EQ(use.number("is_causal"), 0);
                   EXPECT_EQ(use.word("part"), "output");
                   const Tensors& x = use.operands;
                   return factor *
                          matmul(softmax(matmul(x[0], swapaxes(x[1], -1, -2)) * x[3]), x[2]);
                 }};
  };
  const Claim declines{"gelu", [](const NamedOperation& /*use*/) { return Tensor(); }};
  const Tensor expected = bert(inputs)[0];
  EXPECT_TRUE(
      is_close(with_claims(bert, {declines, attention(1)})(inputs)[0], expected, {1e-4, 1e-5}));
  EXPECT_GT(uses, 0);
  EXPECT_FALSE(is_close(with_claims(bert, {attention(50)})(inputs)[0], expected, {1e-4, 1e-5}));

  const auto claim = [&](const std::string& name, const decltype(Claim::replace)& replace) {
    return [&bert, name, replace] { with_claims(bert, {{name, replace}}); };
  };
  const Tensor outside = tensor({1.0F});
  EXPECT_TRUE(
      fails_with(claim("layernorm", declines.replace), {"no operation layernorm", "layer_norm"}));
  EXPECT_TRUE(fails_with(claim("gelu", [](auto& use) { return sum(use.operands[0]); }),
                         {"gelu to give f32[2"}));
  EXPECT_TRUE(fails_with(claim("gelu", [&](auto& use) { return use.operands[0] * outside; }),
                         {"only its operands"}));
  EXPECT_TRUE(
      fails_with(claim("layer_norm", [](auto& use) { return use.operands[0] * use.number("eps"); }),
                 {"eps;", "epsilon"}));
}

TEST(UserClaims, OfAttentionHaveItsGradients) {
  const DefaultDevice device(Device::cpu());
  const Tensor x = sin(ramp({2, 6, 4}));
  const auto attend = [](const Tensor& v) {
    return scaled_dot_product_attention(v, cos(v), v * v, {.mask = arange(6) != 2, .causal = true});
  };
  const auto slopes = [&](const auto& f) {
    return grad([&](const Tensor& v) { return sum(f(v)); })(x);
  };
  EXPECT_TRUE(is_close(slopes(with_claims(attend, {squaring("scaled_dot_product_attention")})),
                       slopes(attend), {1e-4, 1e-5}));
}

Tensor where_positive(const Tensor& rows, Tensor (*f)(const Tensor&)) {
  return vmap([&](const Tensor& x) {
    return cond(x[0] > 0, [&] { return f(x); }, [&] { return x; });
  })(rows);
}

TEST_P(UserKernel, DoesNotRunForALaneThatIsOff) {
  const Tensor rows = tensor({{4.0F, 9.0F}, {-1.0F, -2.0F}});
  EXPECT_TRUE(holds(where_positive(rows, three_squares), {2, 2}, {48, 243, -1, -2}));
  const auto total = [&](const Tensor& x) { return sum(where_positive(x, three_squares)); };
  EXPECT_TRUE(holds(grad(total)(rows), {2, 2}, {24, 54, 1, 1}));
}

TEST_P(UserKernel, APipelineDoesNotFailForALaneThatIsOff) {
  if (device() != Device::cpu()) GTEST_SKIP() << "the pipeline is compiled for the CPU";
  const Tensor rows = tensor({{4.0F, 9.0F}, {-1.0F, -2.0F}});
  const auto root = [](const Tensor& x) {
    return call_kernel({"root", pipeline("root")}, {x}, {{f32, x.shape()}})[0];
  };
  EXPECT_TRUE(holds(where_positive(rows, root), {2, 2}, {2, 3, -1, -2}));
  EXPECT_TRUE(fails_with([&] { eval({root(rows[1])}); }, {"requirements"}));
}

TEST_P(UserKernel, OfFormatVersionOneStillRuns) {
  const Graph stored = load_graph(SINTER_STORED_KERNEL, {.allows_kernels = true});
  EXPECT_EQ(stored({tensor(std::vector<float>{1, 2})})[0].to_vector<float>(),
            (std::vector<float>{3, 12}));
}

class UserKernelAheadOfTime : public PlatformTest {};
SINTER_ON_EVERY_PLATFORM(UserKernelAheadOfTime);

TEST_P(UserKernelAheadOfTime, GivesWhatTheProcessDoes) {
  std::vector<EntryPoint> entries{{"run", traced_square()}};
  const bool has_heap = default_device() == Device::cpu() && GetParam().name != "wasm32";
  if (has_heap) {
    entries.push_back({"blur", trace([](const Tensor& x) { return blurred("strips", x); },
                                     {{"x", f32, {300, 700}}})});
  }
  CProgram program(GetParam(), entries);
  program.call("run", {{"n", 50}}, {ramp({50})});
  if (has_heap) program.call("blur", {}, {ramp({300, 700})});
  const std::vector<Tensors> results = program.run();
  expect_same(results[0], entries[0].graph({ramp({50})}));
  if (has_heap) expect_same(results[1], entries[1].graph({ramp({300, 700})}));
}

TEST(UserPipeline, KeepsItsScheduleAndItsBounds) {
  const DefaultDevice cpu(Device::cpu());
  const Tensor image = ramp({203, 1001});
  Tensor expected = zeros({201, 999});
  for (int i = 0; i < 9; ++i)
    expected = expected + narrow(narrow(image, 0, i / 3, 201), 1, i % 3, 999);
  EXPECT_TRUE(is_close(blurred("strips", image), expected, {}));
  EXPECT_TRUE(is_close(blurred("stages", image), expected, {}));
  EXPECT_TRUE(
      fails_with([&] { eval({blurred("strips", image, 1)}); }, {"blur at", "reaches outside"}));
}

TEST(UserPipeline, MistakesAreNamed) {
  const DefaultDevice cpu(Device::cpu());
  const Tensor x = ramp({4});
  const auto refused = [&](const Kernel& kernel, const char* cause) {
    return fails_with([&] { eval(call_square(x, kernel)); }, {"bad", cause});
  };
  EXPECT_TRUE(refused({"bad"}, "got none"));
  EXPECT_TRUE(refused({.name = "bad", .ptx = square_ptx}, "no Halide pipeline"));
  EXPECT_TRUE(
      refused({.name = "bad", .ptx = ".entry k(.param .u64 a, .param .u32 b) {}"}, "4 parameters"));
  EXPECT_TRUE(refused({.name = "bad", .spirv = {1, 2, 3, 4, 5}}, "expected a SPIR-V binary"));
  EXPECT_TRUE(refused(
      {.name = "bad",
       .spirv = spirv_from(
           "#version 460\nlayout(binding = 0) buffer B { int b; };\nvoid main() { b = 1; }")},
      "by address"));
  EXPECT_TRUE(refused({"bad", pipeline("strips")}, "rank 2"));
  Kernel misnamed{"bad", pipeline("square")};
  misnamed.halide.inputs[0].name = "other";
  EXPECT_TRUE(refused(misnamed, "Halide cannot compile"));
  EXPECT_TRUE(fails_with([&] { grad([](const Tensor& v) { return sum(call_square(v)[0]); })(x); },
                         {"square", "custom_vjp"}));
  EXPECT_TRUE(fails_with([&] { eval(call_square(x.to(Device::reference()))); },
                         {"square", "reference device"}));
}

}  // namespace
}  // namespace sinter::tests
