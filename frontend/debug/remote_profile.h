#pragma once

#include <sinter/profile.h>

#include <string_view>

/// How a server tells its client what it has timed: the kernels and the events.
namespace sinter::debug {

std::string profile_to_text(const Profile& profile);
/// Throws if it is malformed.
Profile profile_from_text(std::string_view contents);

}  // namespace sinter::debug
