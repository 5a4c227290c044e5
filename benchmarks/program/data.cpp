#include "data.h"

namespace bench {

using sn::Tensor;

Tensor uniform(const sn::Shape& shape, std::uint32_t seed, double low, double span, int bits) {
  static const auto fill =
      sn::compile([](const sn::Dim& count, const Tensor& offset, const Tensor& start,
                     const Tensor& step, const Tensor& mask) {
        Tensor x = sn::astype(sn::arange(count) + offset, sn::u32);
        x = (x ^ (x >> 16)) * 0x45D9F3B;
        x = (x ^ (x >> 16)) * 0x45D9F3B;
        return sn::astype((x ^ (x >> 16)) & mask, sn::f32) * step + start;
      });
  const std::int64_t offset = std::int64_t{seed} * 0x3779B1;
  const int levels = 1 << bits;
  Tensor values =
      sn::reshape(fill(shape.elements(), offset, low, span / levels, levels - 1), shape);
  sn::eval({values});
  return values;
}

Tensor host_uniform(const sn::Shape& shape, std::uint32_t seed, double low, double span,
                    sn::DType dtype) {
  std::vector<float> values(shape.elements().value());
  std::uint32_t position = seed * 0x3779B1;
  for (float& value : values) {
    std::uint32_t x = position++;
    x = (x ^ (x >> 16)) * 0x45D9F3B;
    x = (x ^ (x >> 16)) * 0x45D9F3B;
    value = static_cast<float>(((x ^ (x >> 16)) & 0xFFFF) * (span / 65536) + low);
  }
  return sn::tensor(values, shape, dtype);
}

std::uint32_t seed_of(const std::string& name) {
  std::uint32_t seed = 0;
  for (const char letter : name) seed = 31 * seed + static_cast<unsigned char>(letter);
  return seed;
}

gpt2::Model seeded_gpt2(sn::DType dtype) {
  return gpt2::make_model({}, [&](const std::string& name, const sn::Shape& shape) {
    const double middle = shape.rank() == 1 && name.ends_with(".weight") ? 1 : 0;
    return sn::astype(uniform(shape, seed_of(name), middle - 1.0 / 32, 1.0 / 16), dtype);
  });
}

std::vector<double> samples_of(const Tensor& output) {
  const std::int64_t elements = output.elements().value();
  if (elements == 0) return {};
  constexpr std::int64_t count = 2048;
  std::vector<std::int64_t> positions(count);
  for (std::int64_t i = 0; i < count; ++i) positions[i] = elements - 1 - i * 2654435761 % elements;
  return sn::take(output, sn::tensor(positions)).to_vector<double>();
}

}  // namespace bench
