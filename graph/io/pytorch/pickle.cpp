#include "graph/io/pytorch/pickle.h"

#include <bit>
#include <cstring>
#include <unordered_map>

#include "graph/support/fail.h"

namespace sinter::ir::pickle {
namespace {

using Kind = Object::Kind;

/// The names are those of Python's `pickletools`.
enum class Code : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  dup = '2',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8A,
  long4 = 0x8B,
  short_binunicode = 0x8C,
  binunicode8 = 0x8D,
  binbytes8 = 0x8E,
  empty_set = 0x8F,
  additems = 0x90,
  frozenset = 0x91,
  newobj_ex = 0x92,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
};

class Machine {
 public:
  Machine(std::string_view& bytes, Heap& heap, Allowance& allowance)
      : bytes_(bytes), heap_(heap), allowance_(allowance) {}

  const Object& run() {
    while (true) {
      allowance_.spend(sizeof(Object));
      const auto code = static_cast<Code>(number(1));
      if (code == Code::stop) return top();
      if (!push_value(code) && !combine(code) && !shuffle(code)) {
        fail("its pickle is damaged, or older than protocol 2: it has the instruction {:#04x}",
             static_cast<int>(code));
      }
    }
  }

 private:
  bool push_value(Code code) {
    switch (code) {
      case Code::none: return push({});
      case Code::newtrue: return push({Kind::integer, "True", 1});
      case Code::newfalse: return push({Kind::integer, "False", 0});
      case Code::binint: return push(integer(take(4)));
      case Code::binint1: return push(integer(number(1)));
      case Code::binint2: return push(integer(number(2)));
      case Code::long1: return push(integer(take(number(1))));
      case Code::long4: return push(integer(take(number(4))));
      case Code::binfloat:
        return push(
            {Kind::scalar, text("{}", std::bit_cast<double>(__builtin_bswap64(number(8))))});
      case Code::short_binstring:
      case Code::short_binunicode: return push({Kind::string, std::string(take(number(1)))});
      case Code::binstring:
      case Code::binunicode: return push({Kind::string, std::string(take(number(4)))});
      case Code::binunicode8: return push({Kind::string, std::string(take(number(8)))});
      case Code::short_binbytes: take(number(1)); return push({Kind::bytes});
      case Code::binbytes: take(number(4)); return push({Kind::bytes});
      case Code::binbytes8:
      case Code::bytearray8: take(number(8)); return push({Kind::bytes});
      case Code::empty_tuple:
      case Code::empty_list:
      case Code::empty_set: return push({Kind::sequence});
      case Code::empty_dict: return push({Kind::dictionary});
      case Code::global: {
        const std::string module = line();
        return push({Kind::global, module + "." + line()});
      }
      default: return false;
    }
  }

  bool combine(Code code) {
    switch (code) {
      case Code::tuple:
      case Code::frozenset: return push({.kind = Kind::sequence, .items = pop_marked()});
      case Code::tuple1: return push({.kind = Kind::sequence, .items = pop(1)});
      case Code::tuple2: return push({.kind = Kind::sequence, .items = pop(2)});
      case Code::tuple3: return push({.kind = Kind::sequence, .items = pop(3)});
      case Code::append: return add_items(pop(1));
      case Code::appends:
      case Code::additems: return add_items(pop_marked());
      case Code::setitem: return add_entries(pop(2));
      case Code::setitems: return add_entries(pop_marked());
      case Code::binpersid: return push({.kind = Kind::persistent, .arguments = pop(1)[0]});
      case Code::stack_global: {
        const Objects names = pop(2);
        return push({Kind::global, name_of(*names[0]) + "." + name_of(*names[1])});
      }
      case Code::reduce:
      case Code::newobj:
      case Code::newobj_ex: {
        const Objects parts = pop(code == Code::newobj_ex ? 3 : 2);
        return push({.kind = Kind::call, .text = name_of(*parts[0]), .arguments = parts[1]});
      }
      default: return false;
    }
  }

  bool shuffle(Code code) {
    switch (code) {
      case Code::proto: take(1); break;
      case Code::frame: take(8); break;
      case Code::mark: marks_.push_back(stack_.size()); break;
      case Code::build:  // An object's attributes are of no use without its class.
      case Code::pop: pop(1); break;
      case Code::pop_mark: pop_marked(); break;
      case Code::dup: stack_.push_back(&top()); break;
      case Code::binput: memo_[number(1)] = &top(); break;
      case Code::long_binput: memo_[number(4)] = &top(); break;
      case Code::memoize: memo_.emplace(memo_.size(), &top()); break;
      case Code::binget:
      case Code::long_binget: {
        const auto found = memo_.find(number(code == Code::binget ? 1 : 4));
        if (found == memo_.end()) fail_damaged();
        stack_.push_back(found->second);
        break;
      }
      default: return false;
    }
    return true;
  }

  using Objects = std::vector<const Object*>;

  [[noreturn]] static void fail_damaged() { fail("its pickle is damaged"); }

  /// Names are copied for each use, so a long one could fill memory.
  static std::string name_of(const Object& object) { return object.text.substr(0, 200); }

  static Object integer(std::uint64_t bits) {
    const auto value = static_cast<std::int64_t>(bits);
    return {Kind::integer, std::to_string(value), value};
  }

  /// From two's complement, with the low byte first.
  static Object integer(std::string_view digits) {
    const bool is_negative = !digits.empty() && (digits.back() & 0x80) != 0;
    std::uint64_t bits = is_negative ? ~std::uint64_t{0} : 0;
    std::memcpy(&bits, digits.data(), std::min(digits.size(), sizeof bits));
    if (digits.size() <= sizeof bits) return integer(bits);
    const bool is_u64 = digits.size() == sizeof bits + 1 && digits.back() == 0;
    return {Kind::scalar, is_u64 ? std::to_string(bits) : "<int>"};
  }

  std::string_view take(std::uint64_t count) {
    if (count > bytes_.size()) fail("its pickle is cut off");
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }

  std::uint64_t number(std::size_t width) {
    std::uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }

  std::string line() {
    std::string taken(take(bytes_.find('\n')));
    take(1);
    return taken;
  }

  bool push(Object object) {
    allowance_.spend(object.text.size());
    stack_.push_back(&heap_.emplace_back(std::move(object)));
    return true;
  }

  Object& top() {
    if (stack_.empty()) fail_damaged();
    return *stack_.back();
  }

  Objects pop(std::size_t count) {
    if (count > stack_.size()) fail_damaged();
    Objects popped(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  Objects pop_marked() {
    if (marks_.empty() || marks_.back() > stack_.size()) fail_damaged();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  bool add_items(const Objects& items) {
    top().items.insert(top().items.end(), items.begin(), items.end());
    return true;
  }

  bool add_entries(const Objects& parts) {
    if (parts.size() % 2 != 0) fail_damaged();
    for (std::size_t i = 0; i < parts.size(); i += 2)
      top().entries.emplace_back(parts[i], parts[i + 1]);
    return true;
  }

  std::string_view& bytes_;
  Heap& heap_;
  Allowance& allowance_;
  std::vector<Object*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Object*> memo_;
};

}  // namespace

const Object& parse(std::string_view& bytes, Heap& heap, Allowance& allowance) {
  return Machine(bytes, heap, allowance).run();
}

}  // namespace sinter::ir::pickle
