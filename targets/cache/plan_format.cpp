#include "targets/cache/plan_format.h"

#include <type_traits>
#include <unordered_map>

#include "graph/support/fail.h"
#include "graph/types/polynomial.h"

namespace sinter::targets {
namespace {

constexpr std::uint64_t format_version = 3;

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

/// Hands the members of one of a plan's structs to `archive`. A struct that gains a member stops
/// compiling here, so none can be forgotten.
template <class Archive, class Struct>
void members(Archive& archive, Struct& value) {
  using T = std::remove_const_t<Struct>;
  using std::is_same_v;
  if constexpr (is_same_v<T, ScalarInput> || is_same_v<T, Await> || is_same_v<T, Require> ||
                is_same_v<T, Release>) {
    auto& [a] = value;
    archive.all(a);
  } else if constexpr (is_same_v<T, Hash> || is_same_v<T, ir::Scalar> || is_same_v<T, While> ||
                       is_same_v<T, Allocate>) {
    auto& [a, b] = value;
    archive.all(a, b);
  } else if constexpr (is_same_v<T, Buffer> || is_same_v<T, Copy> ||
                       is_same_v<T, ir::Requirement> || is_same_v<T, Repeat> ||
                       is_same_v<T, Branch> || is_same_v<T, ClaimCall> || is_same_v<T, ReadSize> ||
                       is_same_v<T, SetSizes> || is_same_v<T, AlgorithmClaim>) {
    auto& [a, b, c] = value;
    archive.all(a, b, c);
  } else if constexpr (is_same_v<T, Matrix> || is_same_v<T, BufferUse> ||
                       is_same_v<T, StridedTensor> || is_same_v<T, Print>) {
    auto& [a, b, c, d] = value;
    archive.all(a, b, c, d);
  } else if constexpr (is_same_v<T, Plan>) {
    auto& [a, b, c, d, e, f] = value;
    archive.all(a, b, c, d, e, f);
  } else if constexpr (is_same_v<T, Collective> || is_same_v<T, ir::Claim>) {
    auto& [a, b, c, d, e, f, g] = value;
    archive.all(a, b, c, d, e, f, g);
  } else if constexpr (is_same_v<T, KernelLaunch>) {
    auto& [a, b, c, d, e, f, g, h, i, site] = value;
    archive.all(a, b, c, d, e, f, g, h, i);
  } else {
    static_assert(is_same_v<T, MatmulCall>);
    auto& [a, b, c, d, e, f, g, h, i, j, k] = value;
    archive.all(a, b, c, d, e, f, g, h, i, j, k);
  }
}

/// The same for the parameters of an algorithm.
void algorithm_members(auto& archive, auto& parameters) {
  std::visit(
      [&]<class Kind>(Kind& held) {
        if constexpr (ir::Algorithm<std::remove_const_t<Kind>>)
          held.fields(held, [&](const char* /*name*/, auto& value) { archive.all(value); });
      },
      parameters);
}

/// Numbers take seven bits a byte. A polynomial is spelled out where it first appears, and after
/// that is named by its number: 0 is none, 1 is "a new one follows", and 2 is the first.
class Encoder {
 public:
  template <class... T>
  void all(const T&... values) {
    (put(values), ...);
  }
  std::string take() { return std::move(bytes_); }

 private:
  template <Number T>
  void put(T value) {
    auto rest = static_cast<std::uint64_t>(value);
    for (; rest >= 0x80; rest >>= 7) bytes_.push_back(static_cast<char>(rest | 0x80));
    bytes_.push_back(static_cast<char>(rest));
  }
  void put(const std::string& value) {
    put(value.size());
    bytes_ += value;
  }
  template <class T>
  void put(const std::vector<T>& values) {
    put(values.size());
    for (const T& value : values) put(value);
  }
  template <class... T>
  void put(const std::variant<T...>& value) {
    put(value.index());
    std::visit([&](const auto& held) { put(held); }, value);
  }
  void put(const Dim& dim) {
    put(ir::DimAccess::constant(dim));
    const ir::Polynomial* polynomial = ir::DimAccess::polynomial(dim);
    if (const auto known = numbers_.find(polynomial); known != numbers_.end()) {
      put(known->second);
      return;
    }
    all(1, polynomial->terms);
    numbers_.emplace(polynomial, numbers_.size() + 1);
  }
  void put(const ir::SharedParameters& parameters) {
    put(std::string(ir::kind_of(*parameters)));
    algorithm_members(*this, *parameters);
  }
  void put(const ir::Monomial& term) { all(term.coefficient, term.factors); }
  void put(const ir::Atom* atom) {
    all(atom->kind, atom->name, atom->left, atom->right, atom->low, atom->high, atom->is_found);
  }
  template <class T>
    requires std::is_class_v<T>
  void put(const T& value) {
    members(*this, value);
  }

  std::string bytes_;
  std::unordered_map<const ir::Polynomial*, std::size_t> numbers_{{nullptr, 0}};
};

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <class... T>
  void all(T&... values) {
    (get(values), ...);
  }
  static void expect(bool condition) {
    if (!condition) fail("a stored plan is malformed");
  }
  bool is_at_end() const { return rest_.empty(); }

 private:
  static constexpr int max_nesting = 256;

  std::uint64_t number() {
    std::uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      expect(!rest_.empty() && shift < 64);
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
  }
  /// Each element takes at least a byte.
  std::size_t length() {
    const std::uint64_t value = number();
    expect(value <= rest_.size());
    return value;
  }

  template <Number T>
  void get(T& value) {
    value = static_cast<T>(number());
  }
  void get(std::string& value) {
    const std::size_t size = length();
    value = rest_.substr(0, size);
    rest_.remove_prefix(size);
  }
  template <class T>
  void get(std::vector<T>& values) {
    for (std::size_t left = length(); left > 0; --left) get(values.emplace_back());
  }
  template <class... T>
  void get(std::variant<T...>& value) {
    const std::uint64_t wanted = number();
    std::uint64_t index = 0;
    expect(((index++ == wanted && (get(value.template emplace<T>()), true)) || ...));
  }
  void get(Dim& dim) {
    const auto constant = static_cast<std::int64_t>(number());
    std::uint64_t index = number();
    if (index == 1) {
      expect(++nesting_ <= max_nesting);
      std::vector<ir::Monomial> terms;
      get(terms);
      --nesting_;
      index = polynomials_.size();
      polynomials_.push_back(ir::DimAccess::polynomial(ir::sum_of(std::move(terms))));
    }
    expect(index < polynomials_.size());
    dim = ir::DimAccess::make(constant, polynomials_[index]);
  }
  void get(ir::SharedParameters& shared) {
    std::string kind;
    get(kind);
    ir::Parameters parameters = ir::default_parameters(kind);
    algorithm_members(*this, parameters);
    shared = std::move(parameters);
  }
  void get(ir::Monomial& term) { all(term.coefficient, term.factors); }
  void get(const ir::Atom*& interned) {
    ir::Atom atom;
    all(atom.kind, atom.name, atom.left, atom.right, atom.low, atom.high, atom.is_found);
    interned = ir::terms_of(ir::dim_of(std::move(atom))).front().factors.front();
  }
  template <class T>
    requires std::is_class_v<T>
  void get(T& value) {
    members(*this, value);
  }

  std::string_view rest_;
  std::vector<const ir::Polynomial*> polynomials_{nullptr, nullptr};
  int nesting_ = 0;
};

}  // namespace

std::string encode_plan(const Plan& plan) {
  Encoder encoder;
  encoder.all(format_version, plan);
  return encoder.take();
}

Plan decode_plan(std::string_view bytes) {
  Decoder decoder(bytes);
  std::uint64_t version = 0;
  decoder.all(version);
  Decoder::expect(version == format_version);
  Plan plan;
  decoder.all(plan);
  Decoder::expect(decoder.is_at_end());
  return plan;
}

}  // namespace sinter::targets
