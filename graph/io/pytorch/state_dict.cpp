#include "graph/io/pytorch/state_dict.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "graph/io/view_storage.h"
#include "graph/support/fail.h"

namespace sinter::ir::pytorch {
namespace {

using pickle::Object;
using Kind = Object::Kind;
using Numbers = std::vector<std::int64_t>;

constexpr std::size_t deepest_nesting = 64;
/// About what an entry of a map takes. An object may be referred to many times, and costs each
/// time.
constexpr std::size_t bytes_per_value = 256;

/// In the order of DType.
constexpr std::array<std::string_view, 15> dtype_names{
    "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
    "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
constexpr std::array<std::string_view, 15> storage_names{
    "Bool", "Char",     "Short", "Int",    "Long",         "Byte",         "?", "?", "?",
    "Half", "BFloat16", "Float", "Double", "ComplexFloat", "ComplexDouble"};

/// From a global such as torch.float32, torch.FloatStorage or torch.cuda.FloatStorage.
DType dtype_named(const std::string& global) {
  std::string_view name = global;
  name.remove_prefix(name.rfind('.') + 1);
  if (name == "UntypedStorage") return u8;
  const bool is_storage = name.ends_with("Storage");
  if (is_storage) name.remove_suffix(std::strlen("Storage"));
  const auto& names = is_storage ? storage_names : dtype_names;
  const auto* found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) fail("it has the type {}, which Sinter does not have", global);
  return static_cast<DType>(found - names.begin());
}

const Object& argument(const Object& call, std::size_t position, Kind kind) {
  const std::vector<const Object*>& given = call.arguments->items;
  if (position >= given.size() || given[position]->kind != kind)
    fail("it is not described as PyTorch describes a tensor");
  return *given[position];
}

Numbers whole_numbers(const Object& sequence) {
  Numbers numbers;
  for (const Object* item : sequence.items) {
    if (item->kind != Kind::integer || item->number < 0)
      fail("its extents and strides are not whole numbers");
    numbers.push_back(item->number);
  }
  return numbers;
}

/// The elements of a storage that make a tensor.
struct View {
  std::string key;
  DType dtype;
  std::int64_t offset;
  Numbers extents;
  Numbers strides;
  /// PyTorch only marks a tensor as the conjugate of what is stored.
  bool is_conjugate = false;

  bool operator<(const View& other) const {
    return std::tie(key, dtype, offset, extents, strides, is_conjugate) <
           std::tie(other.key, other.dtype, other.offset, other.extents, other.strides,
                    other.is_conjugate);
  }
};

StoragePtr gathered(const View& view, const Storage& whole, std::size_t bytes) {
  const std::size_t width = size_of(view.dtype);
  StoragePtr copy = allocate_host(bytes);
  const Storage::Loan elements = whole.borrow();
  const auto* from = static_cast<const char*>(elements.get());
  auto* to = static_cast<char*>(copy->address_to_fill());
  Numbers counters(view.extents.size());
  std::int64_t position = view.offset;
  for (std::size_t done = 0; done < bytes; done += width) {
    std::memcpy(to + done, from + position * width, width);
    if (view.dtype == boolean) to[done] = static_cast<char>(to[done] != 0);
    if (view.is_conjugate) to[done + width - 1] ^= '\x80';
    for (std::size_t axis = counters.size(); axis-- > 0;) {
      if (++counters[axis] < view.extents[axis]) {
        position += view.strides[axis];
        break;
      }
      position -= view.strides[axis] * (view.extents[axis] - 1);
      counters[axis] = 0;
    }
  }
  return copy;
}

StoragePtr elements_of(const View& view, const StoragePtr& whole, Allowance& allowance) {
  const auto width = static_cast<std::int64_t>(size_of(view.dtype));
  std::int64_t bytes = width;
  std::int64_t last = view.offset;
  bool is_dense = true;
  for (std::size_t axis = view.extents.size(); axis-- > 0;) {
    if (view.extents[axis] <= 1) continue;
    is_dense = is_dense && view.strides[axis] == bytes / width;
    std::int64_t span = 0;
    if (__builtin_mul_overflow(bytes, view.extents[axis], &bytes) ||
        __builtin_mul_overflow(view.strides[axis], view.extents[axis] - 1, &span) ||
        __builtin_add_overflow(last, span, &last)) {
      fail("it is too large");
    }
  }
  if (std::count(view.extents.begin(), view.extents.end(), 0) > 0) return allocate_host(0);
  const auto stored = static_cast<std::int64_t>(whole->bytes()) / width;
  if (view.offset < 0 || last >= stored)
    fail("it reads elements {} to {} of a storage of {}", view.offset, last, stored);
  // Booleans may have other bits set.
  if (is_dense && view.dtype != boolean && !view.is_conjugate)
    return view_of(whole, view.offset * width, bytes);
  allowance.spend(bytes);
  return gathered(view, *whole, bytes);
}

class Flattener {
 public:
  Flattener(const StorageReader& read, Allowance& allowance) : read_(read), allowance_(allowance) {}

  void visit(const Object& object, const std::string& name) {
    allowance_.spend(bytes_per_value + name.size() + object.text.size());
    if (std::find(open_.begin(), open_.end(), &object) != open_.end()) return;
    if (open_.size() == deepest_nesting) fail("it nests over {} levels deep", deepest_nesting);
    open_.push_back(&object);
    if (object.kind == Kind::call && object.text.starts_with("torch._") &&
        object.text.find("._rebuild_") != std::string::npos) {
      add_tensor(object, name.empty() ? "tensor" : name);
    } else if (!object.entries.empty() || !object.items.empty()) {
      visit_parts(object, name.empty() ? name : name + ".");
    } else if (object.kind == Kind::call) {
      visit_call(object, name);
    } else if (!object.text.empty() || object.kind == Kind::string) {
      contents.metadata[name] = object.text;
    }
    open_.pop_back();
  }

  Safetensors contents;

 private:
  void visit_parts(const Object& object, const std::string& prefix) {
    for (std::size_t i = 0; i < object.items.size(); ++i)
      visit(*object.items[i], prefix + std::to_string(i));
    for (std::size_t i = 0; i < object.entries.size(); ++i) {
      const auto [key, value] = object.entries[i];
      const bool is_plain =
          key->kind == Kind::string || key->kind == Kind::integer || key->kind == Kind::scalar;
      visit(*value, prefix + (is_plain ? key->text : text("#{}", i)));
    }
  }

  void visit_call(const Object& call, const std::string& name) {
    if (call.text == "collections.OrderedDict") {
      // Python 2 passed the entries as a list of pairs.
      Object dictionary{Kind::dictionary};
      for (const Object* pairs : call.arguments->items) {
        allowance_.spend(bytes_per_value * (pairs->items.size() + 1));
        for (const Object* pair : pairs->items) {
          if (pair->items.size() == 2)
            dictionary.entries.emplace_back(pair->items[0], pair->items[1]);
        }
      }
      return visit(dictionary, name);
    }
    if (name.empty()) {
      fail("it holds an object of {}, which only Python can rebuild; save its state_dict() instead",
           call.text);
    }
    contents.metadata[name] = "<" + call.text + ">";
  }

  void add_tensor(const Object& call, const std::string& name) {
    try {
      if (!contents.tensors.emplace(name, tensor_of(call)).second) fail("another has that name");
    } catch (const Error& error) {
      fail("tensor '{}': {}", name, error.what());
    }
  }

  StoredTensor tensor_of(const Object& outermost) {
    Object call{.kind = Kind::call, .text = outermost.text, .arguments = outermost.arguments};
    // Parameters and subclasses wrap a plain tensor.
    for (std::size_t depth = 0; depth < deepest_nesting; ++depth) {
      if (call.text.starts_with("torch._utils._rebuild_parameter")) {
        const Object& inner = argument(call, 0, Kind::call);
        call = {.kind = Kind::call, .text = inner.text, .arguments = inner.arguments};
      } else if (call.text.starts_with("torch._tensor._rebuild_from_type")) {
        call = {.kind = Kind::call,
                .text = argument(call, 0, Kind::global).text,
                .arguments = &argument(call, 2, Kind::sequence)};
      }
    }
    const bool names_dtype = call.text == "torch._utils._rebuild_tensor_v3";
    if (!names_dtype && call.text != "torch._utils._rebuild_tensor_v2" &&
        call.text != "torch._utils._rebuild_tensor") {
      fail("it is made by {}, and only plain, dense tensors can be read", call.text);
    }
    const StorageId id = storage_id(argument(call, 0, Kind::persistent));
    const auto& flags = call.arguments->items.back()->entries;
    allowance_.spend(id.key.size() + bytes_per_value * flags.size());
    const auto is_marked = [&](std::string_view name) {
      return std::ranges::any_of(flags, [&](const auto& flag) {
        return flag.first->text == name && flag.second->number != 0;
      });
    };
    if (is_marked("neg")) fail("it is a negated view; call resolve_neg() before saving it");
    View view{id.key, names_dtype ? dtype_named(argument(call, 6, Kind::global).text) : id.dtype,
              argument(call, 1, Kind::integer).number,
              whole_numbers(argument(call, 2, Kind::sequence)),
              whole_numbers(argument(call, 3, Kind::sequence))};
    view.is_conjugate = is_complex(view.dtype) && is_marked("conj");
    const TensorType type = checked_type(view.dtype, view.extents);
    if (view.extents.size() != view.strides.size())
      fail("it has {} extents and {} strides", view.extents.size(), view.strides.size());
    StoragePtr& whole = storages_[id.key];
    if (!whole) whole = read_(id.key, size_of(part_dtype(view.dtype)));
    StoragePtr& elements = views_[view];
    if (!elements) elements = elements_of(view, whole, allowance_);
    return {type, elements};
  }

  const StorageReader& read_;
  Allowance& allowance_;
  std::map<std::string, StoragePtr> storages_;
  std::map<View, StoragePtr> views_;
  /// The objects that are being visited. One that holds itself is not entered again.
  std::vector<const Object*> open_;
};

}  // namespace

StorageId storage_id(const Object& persistent) {
  // ("storage", type, key, device, elements), and in the old format a view of it, or None.
  if (argument(persistent, 0, Kind::string).text != "storage")
    fail("it refers to something that is not a storage");
  const std::vector<const Object*>& parts = persistent.arguments->items;
  if (parts.size() > 5 && parts[5]->kind != Kind::none)
    fail("it has views of storages, from before PyTorch 0.4; save it again with a later one");
  return {argument(persistent, 2, Kind::string).text,
          dtype_named(argument(persistent, 1, Kind::global).text)};
}

Safetensors flatten(const Object& root, const StorageReader& read, Allowance& allowance) {
  Flattener flattener(read, allowance);
  flattener.visit(root, "");
  return std::move(flattener.contents);
}

}  // namespace sinter::ir::pytorch
