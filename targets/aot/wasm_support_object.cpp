#include <bit>

#include "targets/aot/stored_tensors.h"
#include "targets/aot/support_object.h"

// The format is WebAssembly's binary one, with the custom sections of its tool conventions.
namespace sinter::targets::aot {
namespace {

namespace support = schedulers::driver::support;

enum SectionId : std::uint8_t { custom, types, imports, functions, code_section = 10, data };
enum ValueType : std::uint8_t { i64_type = 0x7e, i32_type };
enum RelocationType : std::uint8_t { memory_address = 4, type_index = 6 };
enum Signature : std::uint8_t { weights_signature, call_signature, add_signature, hook_signature };

constexpr int page_bytes = 1 << 16;
constexpr int code_section_number = 3;

std::string bytes(std::initializer_list<int> values) {
  return {values.begin(), values.end()};
}

/// LEB128.
std::string number(std::uint64_t value) {
  std::string encoded;
  for (; value >= 0x80; value >>= 7) encoded.push_back(static_cast<char>(value | 0x80));
  encoded.push_back(static_cast<char>(value));
  return encoded;
}

/// A number below 128 in five bytes, so that the linker can put any other in its place.
std::string relocatable(int value) {
  return bytes({0x80 | value, 0x80, 0x80, 0x80, 0});
}

std::string sized(const std::string& contents) {
  return number(contents.size()) + contents;
}

std::string list(const std::vector<std::string>& items) {
  std::string encoded = number(items.size());
  for (const std::string& item : items) encoded += item;
  return encoded;
}

std::string section(int id, const std::string& contents) {
  return bytes({id}) + sized(contents);
}

struct WasmFunction {
  const char* name;
  Signature signature;
  std::string instructions;
};

}  // namespace

ObjectFile wasm_support_object(const schedulers::driver::Source& driver, const Pieces& weights) {
  constexpr int local_get = 0x20;
  const std::string before_address = bytes({0x41});  // i32.const
  const std::string before_signature = bytes({local_get, 0, local_get, 1, local_get, 2, local_get,
                                              3, local_get, 4, 0x11});  // call_indirect
  std::vector<WasmFunction> defined{
      {support::embedded_weights, weights_signature, before_address + relocatable(0)},
      {support::call_hook, call_signature,
       before_signature + relocatable(hook_signature) + bytes({0})}};
  // Only a library that shares its work asks the engine for atomic instructions.
  if (driver.workers > 1) {
    defined.push_back(
        {support::fetch_add, add_signature,
         bytes({local_get, 0, local_get, 1, 0xfe, 0x1f, 3, 0})});  // i64.atomic.rmw.add
  }

  ObjectFile object{.name = "support.o"};
  std::vector<std::string> signatures;
  std::vector<std::string> symbols;
  std::string bodies = number(defined.size());
  std::vector<std::size_t> starts;
  for (const WasmFunction& function : defined) {
    constexpr int function_symbol = 0;
    constexpr int hidden = 4;
    const std::string& name = object.symbols.emplace_back(driver.internal(function.name));
    symbols.push_back(bytes({function_symbol, hidden}) + number(symbols.size()) + sized(name));
    signatures.push_back(number(function.signature));
    // No locals come before the instructions, and `end` after them.
    bodies += sized(bytes({0}) + function.instructions + bytes({0x0b}));
    starts.push_back(bodies.size() - 1 - function.instructions.size());
  }
  constexpr int data_symbol = 1;
  constexpr int local = 2;
  const std::string segment = ".rodata." + driver.internal("data");
  symbols.push_back(bytes({data_symbol, local}) + sized(driver.internal("data")) + bytes({0, 0}) +
                    number(weights.size()));

  const auto signature = [](const std::string& parameters, ValueType result) {
    return bytes({0x60}) + sized(parameters) + bytes({1, result});
  };
  Pieces& file = object.contents;
  file.add(bytes({0, 'a', 's', 'm', 1, 0, 0, 0}));
  file.add(
      section(types, list({signature("", i32_type), signature(std::string(5, i32_type), i32_type),
                           signature(bytes({i32_type, i64_type}), i64_type),
                           signature(std::string(4, i32_type), i32_type)})));
  file.add(section(
      imports, list({sized("env") + sized("__linear_memory") + bytes({2, 0}) +
                         number(weights.size() / page_bytes + 1),
                     sized("env") + sized("__indirect_function_table") + bytes({1, 0x70, 0, 0})})));
  file.add(section(functions, list(signatures)));
  file.add(section(code_section, bodies));
  // One active segment, at `i32.const 0`.
  const std::string segment_head = bytes({1, 0, 0x41, 0, 0x0b}) + number(weights.size());
  file.add(bytes({data}) + number(segment_head.size() + weights.size()) + segment_head);
  file.add(weights);

  constexpr int linking_version = 2;
  constexpr int segment_table = 5;
  constexpr int symbol_table = 8;
  const int alignment_power = std::countr_zero(std::uint64_t{tensor_alignment});
  file.add(section(
      custom, sized("linking") + bytes({linking_version}) + section(symbol_table, list(symbols)) +
                  section(segment_table, list({sized(segment) + bytes({alignment_power, 0})}))));
  file.add(section(custom,
                   sized("reloc.CODE") + number(code_section_number) +
                       list({bytes({memory_address}) + number(starts[0] + before_address.size()) +
                                 number(defined.size()) + bytes({0}),
                             bytes({type_index}) + number(starts[1] + before_signature.size()) +
                                 number(hook_signature)})));
  return object;
}

}  // namespace sinter::targets::aot
