#pragma once

#include "graph/bad_index.h"
#include "targets/run/call.h"

/// How a bad index is reported without waiting for a GPU after each run. The outputs of a run that
/// checks indices carry an IndexCheck that watches its status word, and hand it on to all that is
/// computed from them, until it is seen to be clean.
namespace sinter::targets {

/// The status of one run.
class IndexCheck {
 public:
  /// What `status` gives until the run has finished. No status word is negative.
  static constexpr std::int32_t pending = -1;

  /// It keeps what it needs to name each of `suspects`, because the graph may be gone by the time
  /// that anyone looks.
  IndexCheck(const ir::Graph& graph, const std::vector<ir::NodeId>& suspects);
  IndexCheck(const IndexCheck&) = delete;
  IndexCheck& operator=(const IndexCheck&) = delete;
  virtual ~IndexCheck() = default;

  bool is_clean() const { return status() == 0; }
  bool has_failed() const { return status() > 0; }
  /// Throws if it has failed.
  virtual void raise() const;
  /// Rises from each run to the next.
  std::uint64_t order() const { return order_; }

 private:
  virtual std::int32_t status() const = 0;
  /// Once the run has finished.
  virtual const Status& whole_status() const = 0;

  std::vector<ir::Suspect> suspects_;
  ir::NodeId graph_size_;
  std::uint64_t order_;
};

using IndexChecks = std::vector<std::shared_ptr<const IndexCheck>>;

class CheckedStorage : public ir::Storage {
 public:
  using Storage::Storage;

  /// Of the runs that the contents were computed by, or from. May be null. It changes only when the
  /// contents do.
  std::shared_ptr<const IndexChecks> checks;
};

/// Those of the arguments, in order, without repeats, those that are clean, and all after a
/// failure.
IndexChecks inherited_checks(std::span<const Argument> arguments);

/// Ends a call whose program gave `status`. It hands `checks` on to the outputs that the call has
/// written, which are CheckedStorage. If there can be no outputs, it calls `wait`, which waits for
/// the device, and throws the first cause.
std::vector<ir::StoragePtr> finish_checked(Call& call, int status, IndexChecks checks,
                                           const std::function<void()>& wait);

/// Call it once the device has computed `storage`.
void raise_failed_checks(const ir::Storage& storage);

}  // namespace sinter::targets
