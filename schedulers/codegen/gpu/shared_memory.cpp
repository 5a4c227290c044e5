#include <sstream>

#include "schedulers/codegen/gpu/templates.h"

namespace sinter::codegen::gpu {

std::string with_shared_memory_declared(const std::string& ptx) {
  constexpr std::size_t absent = std::string::npos;
  std::istringstream lines(ptx);
  std::ostringstream result;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t open = line.find('[');
    if (open == absent || line.find(".shared.") == absent) {
      result << line << '\n';
      if (line.starts_with(".address_size")) result << ".extern .shared .align 16 .b8 scratch[];\n";
      continue;
    }
    // An address is a register or a number, and perhaps an offset. The assembler folds these sums.
    const std::size_t end = line.find_first_of("+]", open);
    result << "\t{\n\t.reg .b64 %address;\n\tmov.u64 %address, scratch;\n"
           << "\tadd.s64 %address, %address, " << line.substr(open + 1, end - open - 1) << ";\n"
           << line.substr(0, open) << "[%address" << line.substr(end) << "\n\t}\n";
  }
  return result.str();
}

}  // namespace sinter::codegen::gpu
