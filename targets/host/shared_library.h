#pragma once

#include <initializer_list>

/// The name that `function` has in its library. NVIDIA's headers turn many names into versioned
/// ones with macros, which this expands first.
#define SINTER_SYMBOL_NAME(function) SINTER_QUOTE(function)
#define SINTER_QUOTE(word) #word

namespace sinter::targets {

/// A vendor's library, opened at run time so that one build starts on any machine. It is never
/// closed.
class SharedLibrary {
 public:
  /// Opens the first of `names` that loads. Throws if none does; `title` is for messages.
  SharedLibrary(const char* title, std::initializer_list<const char*> names);

  /// Throws if the library lacks it.
  void* symbol(const char* name) const;
  /// The same for data. A program that links the library and uses one of its variables holds the
  /// live copy of it, which the library then uses too.
  void* variable(const char* name) const;
  void* handle() const { return handle_; }

 private:
  const char* title_;
  void* handle_ = nullptr;
};

/// A function in such a library. Calling it passes its status to `check`, with its name.
template <class Signature, auto check>
class Function;

template <class Status, class... Parameters, auto check>
class Function<Status(Parameters...), check> {
 public:
  Function(const SharedLibrary& library, const char* name)
      : name_(name), address_(reinterpret_cast<Status (*)(Parameters...)>(library.symbol(name))) {}

  void operator()(Parameters... arguments) const { check(name_, address_(arguments...)); }
  Status unchecked(Parameters... arguments) const { return address_(arguments...); }

 private:
  const char* name_;
  Status (*address_)(Parameters...);
};

}  // namespace sinter::targets
