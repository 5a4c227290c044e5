#pragma once

#include <sinter/settings.h>

#include <atomic>
#include <memory>

#include "passes/fusion/lowered_group.h"
#include "targets/winners/tuning_file.h"

/// The winners that this process plans with.
namespace sinter::targets {

/// Names a kernel and its sizes, before it has a schedule. Its constants are no part of that.
std::string tuning_key(const passes::LoweredGroup& group);

/// For one device, by `tuning_key`.
struct Winners {
  std::map<std::string, schedulers::Choices::Settled> choices;
  /// Differs whenever `choices` does.
  Hash digest;
};

enum class Workers : std::uint8_t { same, any };

/// Empty if there is neither a `tuning_file` nor a cache folder.
std::filesystem::path tuning_path();

/// From the tuning file, which is read at first use and after `store_winners`.
std::shared_ptr<const Winners> stored_winners(const schedulers::DeviceDescription& device,
                                              Workers match = Workers::same);
void store_winners(const WinnerTable& changes);

/// While this and `&settings()` stay the same, so does `stored_winners`.
inline constinit std::atomic<std::uint64_t> times_winners_stored = 0;

}  // namespace sinter::targets
