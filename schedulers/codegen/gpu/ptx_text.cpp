#include "schedulers/codegen/gpu/ptx_text.h"

#include <algorithm>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "schedulers/codegen/arithmetic.h"
#include "schedulers/rules/kernel_source.h"

namespace sinter::codegen::gpu {
namespace {

using schedulers::ArgumentTable;
using std::to_string;
using Lines = std::vector<std::string>;
constexpr std::size_t absent = std::string::npos;

bool has(const std::string& line, std::string_view part) {
  return line.find(part) != absent;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != absent; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

/// What lies between the first `open` and the next of any of `closers`.
std::string between(const std::string& line, std::string_view open, const char* closers) {
  const std::size_t start = line.find(open) + open.size();
  return line.substr(start, line.find_first_of(closers, start) - start);
}

/// The lines of one call, from its opening brace to its closing one, as the instructions that the
/// function's name spells. Each parameter becomes a register.
std::string inlined(const Lines& call, const std::string& name) {
  std::string body;
  for (std::size_t digit = 0; digit < name.size(); digit += 2)
    body += static_cast<char>(std::stoi(name.substr(digit, 2), nullptr, 16));
  std::string before = "\t{\n";
  std::string after;
  for (const std::string& line : call) {
    if (has(line, "st.param.")) {
      const std::string width = between(line, "st.param.", " \t").substr(1);
      const int number = std::stoi(between(line, "[param", "]+")) + 1;
      const std::string operand = "%operand" + to_string(number);
      before.append("\t.reg .b").append(width).append(" ").append(operand).append(";\n\tmov.b");
      before.append(width).append(" ").append(operand).append(", ");
      before.append(between(line, "], ", ";")).append(";\n");
      body = replaced(body, "$" + to_string(number), operand);
    } else if (has(line, "ld.param.")) {
      after = "\tmov.b32 %" + between(line, "%", ",") + ", %operand0;\n";
    }
  }
  return before + "\t.reg .b32 %operand0;\n\t" + replaced(body, "$0", "%operand0") + "\n" + after +
         "\t}";
}

Lines with_calls_inlined(const std::string& ptx) {
  std::istringstream text(ptx);
  Lines lines;
  std::size_t call_start = 0;
  std::string name;
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with(".extern .func") && has(line, inline_ptx_prefix)) {
      while (!has(line, ";") && std::getline(text, line)) {
      }
      continue;
    }
    if (has(line, "{ // callseq")) call_start = lines.size();
    if (has(line, inline_ptx_prefix)) name = between(line, inline_ptx_prefix, ", ");
    lines.push_back(line);
    if (name.empty() || !has(line, "} // callseq")) continue;
    const Lines call(lines.begin() + static_cast<std::ptrdiff_t>(call_start), lines.end());
    lines.resize(call_start);
    std::istringstream instructions(inlined(call, std::exchange(name, "")));
    while (std::getline(instructions, line)) lines.push_back(line);
  }
  return lines;
}

/// Halide counts shared memory from address 0, where recent GPUs keep a part for the driver.
std::string in_own_shared_memory(const std::string& line) {
  // An address is a register or a number, and perhaps an offset. The assembler folds these sums.
  const std::size_t open = line.find('[');
  const std::size_t end = line.find_first_of("+]", open);
  return "\t{\n\t.reg .b64 %address;\n\tmov.u64 %address, scratch;\n\tadd.s64 %address, "
         "%address, " +
         line.substr(open + 1, end - open - 1) + ";\n" + line.substr(0, open) + "[%address" +
         line.substr(end) + "\n\t}";
}

/// A binary search for the block's row. It leaves that row's address, and the block's number in it.
std::string find_row(int arguments) {
  std::string code =
      "\t.reg .b64 %row, %table;\n\t.reg .b32 %block, %first;\n\t.reg .pred %is_later;\n"
      "\tmov.u64 %table, table;\n\tmov.u64 %row, %table;\n\tmov.u32 %block, %ctaid.x;\n";
  for (int step = ArgumentTable::most_rows / 2; step > 0; step /= 2) {
    code.append("\tld.param.u32 %first, [%row+").append(to_string(4 * step)).append("];\n");
    code.append("\tsetp.ge.u32 %is_later, %block, %first;\n\t@%is_later add.s64 %row, %row, ");
    code.append(to_string(4 * step)).append(";\n");
  }
  return code + "\tld.param.u32 %first, [%row];\n\tsub.s32 %block, %block, %first;\n" +
         "\tsub.s64 %row, %row, %table;\n\tmad.lo.s64 %row, %row, " + to_string(2 * arguments) +
         ", %table;\n";
}

std::string from_table(const std::string& line) {
  if (!has(line, "ld.param.")) return replaced(line, "%ctaid.x", "%block");
  const std::string place = between(line, "_param_", "]");
  const int within = has(place, "+") ? std::stoi(place.substr(place.find('+'))) : 0;
  return line.substr(0, line.find('[')) + "[%row+" +
         to_string(ArgumentTable::header_bytes + 8 * std::stoi(place) + within) + "];";
}

std::string header_for(int capability, bool has_warp_groups) {
  if (has_warp_groups) return ".version 8.0\n.target sm_90a";
  if (capability >= 90) return ".version 7.8\n.target sm_90";
  return capability >= 80 ? ".version 7.0\n.target sm_80" : ".version 6.0\n.target sm_70";
}

}  // namespace

std::string finish_ptx(const std::string& ptx, const schedulers::gpu::Block& block, int arguments) {
  const bool starts_early = block.capability >= 90;
  enum class Part : std::uint8_t { outside, parameters, body } part = Part::outside;
  std::string result;
  const Lines lines = with_calls_inlined(ptx);
  const auto mentions = [&](std::string_view word) {
    return std::ranges::any_of(lines, [&](const std::string& line) { return has(line, word); });
  };
  for (std::string line : lines) {
    if (line.starts_with(".version")) continue;
    if (line.starts_with(".target")) line = header_for(block.capability, mentions("wgmma"));
    if (line.starts_with(".address_size")) line += "\n.extern .shared .align 1024 .b8 scratch[];";
    if (has(line, ".shared.") && has(line, "[") && !has(line, "scratch"))
      line = in_own_shared_memory(line);
    // The assembler may move a load of read-only memory to before the wait.
    if (starts_early) line = replaced(line, "ld.global.nc", "ld.global");

    if (part == Part::body && block.takes_table && (has(line, "_param_") || has(line, "ctaid")))
      line = from_table(line);
    if (line == "}") part = Part::outside;
    if (has(line, ".entry ")) {
      part = Part::parameters;
      if (block.takes_table)
        line += "\n\t.param .align 8 .b8 table[" + to_string(ArgumentTable::bytes) + "]";
    } else if (part == Part::parameters && line == "{") {
      part = Part::body;
      line = ".maxntid " + to_string(block.threads) + "\n";
      if (block.least_blocks > 0) line += ".minnctapersm " + to_string(block.least_blocks) + "\n";
      line += "{\n";
      if (mentions("%sum")) line += "\t.reg .b32 %sum<128>;\n";
      if (mentions("%piece")) line += "\t.reg .b32 %piece<8>;\n";
      if (block.takes_table) line += find_row(arguments);
      if (starts_early) line.append("\t").append(schedulers::early_start_mark);
      if (starts_early && !mentions("griddepcontrol.wait"))
        line += "\n\tgriddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;";
    } else if (part == Part::parameters && block.takes_table && has(line, ".param")) {
      continue;
    }
    result.append(line).append("\n");
  }
  if (has(result, inline_ptx_prefix)) throw std::logic_error("a call in PTX has an unknown form");
  return result;
}

}  // namespace sinter::codegen::gpu
