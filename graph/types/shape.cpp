#include <sinter/shape.h>

#include <algorithm>
#include <ostream>

namespace sinter {

Dim Shape::elements() const {
  Dim product = 1;
  for (const Dim& extent : dims_) product = product * extent;
  return product;
}

bool Shape::is_constant() const {
  return std::all_of(begin(), end(), [](const Dim& extent) { return extent.is_constant(); });
}

std::string to_string(const Shape& shape) {
  std::string result = "[";
  for (const Dim& extent : shape) {
    if (result.size() > 1) result += ", ";
    result += to_string(extent);
  }
  return result + "]";
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

}  // namespace sinter
