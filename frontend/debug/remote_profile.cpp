#include "frontend/debug/remote_profile.h"

#include <nlohmann/json.hpp>

#include "graph/support/fail.h"

namespace sinter {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelTime, name, scope, source, schedule, plan, number, calls,
                                   seconds, bytes, operations, holder, is_backward)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProfileEvent, kernel, start, duration)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Profile, kernels, events, events_left_out)

std::string debug::profile_to_text(const Profile& profile) {
  return nlohmann::json(profile).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Profile debug::profile_from_text(std::string_view contents) try {
  auto profile = nlohmann::json::parse(contents).get<Profile>();
  for (const ProfileEvent& event : profile.events) {
    if (event.kernel >= profile.kernels.size()) fail("a server's profile names no kernel");
  }
  return profile;
} catch (const nlohmann::json::exception& error) {
  fail("a server's profile is malformed: {}", error.what());
}

}  // namespace sinter
