#pragma once

#include <sinter/settings.h>

#include <functional>

namespace sinter {

inline constexpr int max_threads = 1024;

/// `settings()`, for a reader of the members that cannot change once a device has been used. From
/// here on they cannot.
const Settings& fixed_settings();

/// What `configure` does, apart from changing the default device.
void replace_settings(Settings wanted);

/// `variable(name)` gives the value of a variable, or null. One that is empty counts as not set.
/// `usual_file` is read unless SINTER_CONFIG names another; it may be absent, and is not trusted.
Settings read_settings(const std::function<const char*(const char*)>& variable,
                       const std::string& usual_file);

}  // namespace sinter
