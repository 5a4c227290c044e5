#include "schedulers/codegen/arithmetic.h"
#include "schedulers/codegen/backends.h"
#include "schedulers/codegen/gpu/kernel_body.h"

namespace sinter::codegen {

std::string compile_copy_kernel() {
  Code code(Dialect::spirv);
  const Type index = Halide::Int(64);
  gpu::Body body;
  std::vector<Value> given;
  for (const char* name : {"origin", "destination", "source", "bytes"}) {
    given.push_back(code.variable(
        body.arguments.emplace_back(name, false, Halide::MemoryType::Auto, index, 0).name, index));
  }
  const Memory memory{"origin"};
  const Type word = Halide::UInt(32);
  const Value& destination = given[1];
  const Value& source = given[2];
  const Value end = destination + given[3];
  const Value own = (destination >> 2) +
                    code.variable(gpu::block_name(), index) * schedulers::gpu_block_threads +
                    code.variable(gpu::thread_name(), index);
  code.when(own * 4 < end, [&] {
    Value bits = code.load(memory, word, own);
    for (int byte = 0; byte < 4; ++byte) {
      const Value place = own * 4 + byte;
      const Value is_inside = (place >= destination) & (place < end);
      const Value is_copied = is_inside & ~equal(source, 0);
      const Value from = select(is_copied, source + (place - destination), place);
      const Value found =
          (code.load(memory, word, from >> 2) >> convert((from & 3) * 8, word)) & 0xff;
      bits = (bits & ~(0xffU << (8 * byte))) |
             (select(is_inside & ~is_copied, found.constant(0), found) << (8 * byte));
    }
    code.store(memory, own, bits);
  });
  body.statements = code.finish();
  return gpu::spirv_of(body);
}

}  // namespace sinter::codegen
