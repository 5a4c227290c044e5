#include "graph/named/parameters.h"

#include "graph/support/fail.h"
#include "graph/types/symbolic.h"

namespace sinter::ir {

SharedParameters::SharedParameters(Parameters parameters)
    : held_(std::make_shared<const Parameters>(std::move(parameters))) {}

const Parameters& SharedParameters::operator*() const {
  // Never destroyed: graphs may be read during exit.
  static const Parameters& none = *new Parameters;
  return held_ != nullptr ? *held_ : none;
}

std::string_view kind_of(const Parameters& parameters) {
  return std::visit([](const auto& held) { return held.kind; }, parameters);
}

bool is_algorithm(const Parameters& parameters) {
  return std::visit([]<class Kind>(const Kind& /*held*/) { return Algorithm<Kind>; }, parameters);
}

int result_number(const Parameters& parameters) {
  return std::visit(
      [](const auto& held) -> int {
        if constexpr (requires { held.result; }) return held.result;
        return 0;
      },
      parameters);
}

Parameters with_result(Parameters parameters, int number) {
  std::visit(
      [&](auto& held) {
        if constexpr (requires { held.result; }) held.result = number;
      },
      parameters);
  return parameters;
}

Hash hash_but_result(const Parameters& parameters) {
  Hasher hasher;
  hasher.add(kind_of(parameters));
  std::visit(
      [&](const auto& held) {
        held.fields(held, [&](const char* /*name*/, const auto& value) { hasher.add(value); });
      },
      with_result(parameters, 0));
  return hasher.finish();
}

Parameters default_parameters(std::string_view kind) {
  const auto all = []<class... Kinds>(const std::variant<Kinds...>& /*any*/) {
    return std::array{Parameters(Kinds())...};
  }(Parameters());
  for (const Parameters& each : all) {
    if (kind_of(each) == kind) return each;
  }
  fail("the kind of operation \"{}\" is unknown; a newer Sinter may have it", kind);
}

}  // namespace sinter::ir
