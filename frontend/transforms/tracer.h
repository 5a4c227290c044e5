#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frontend/core/context.h"
#include "frontend/core/lazy_node.h"
#include "frontend/transforms/state_claim.h"

namespace sinter::frontend {

/// The one device that the tensors of a call are on.
class DeviceChoice {
 public:
  explicit DeviceChoice(const char* function) : function_(function) {}

  /// Throws if `tensor` is tied to another device than one before it.
  void include(const Tensor& tensor);
  void include(Device device);
  std::optional<Device> found() const { return device_; }

 private:
  const char* function_;
  std::optional<Device> device_;
};

struct Traced {
  /// Its inputs are those added, the state, the generator's position if it was used, and then what
  /// was captured. None has a stored value. Its outputs are the results, and then the new state.
  ir::Graph graph;
  /// For each input, the tensor that it was captured from or that the state held; empty otherwise.
  std::vector<Tensor> values;
  std::optional<int> random_input;
  std::uint64_t random_draws = 0;
  Device device;
};

/// Records one call of a user's function. Add the inputs, open the state, call, and finish.
class Tracer {
 public:
  /// `device` is that of the inputs, if any of them has one.
  Tracer(const char* function, std::optional<Device> device, StateClaim& claim);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  /// Gives the state its values back.
  ~Tracer();

  Tensor add_input(std::string name, ir::InputKind kind, ir::TensorType type, Placement placement);
  /// Puts stand-ins in the state's handles, and allows assigning to them.
  void open_state();
  /// `parameters` must be evaluated.
  Traced finish(const std::vector<Tensor>& results,
                const std::map<std::string, Tensor>& parameters = {});

 private:
  struct Input {
    std::string name;
    ir::InputKind kind;
    Tensor stand_in;
  };
  struct Slot {
    Tensor original;
    std::uint32_t epoch;

    void restore(Tensor& handle) const {
      TensorAccess::node(handle) = TensorAccess::node(original);
      TensorAccess::epoch(handle) = epoch;
    }
  };

  /// Gives the state its values back, and returns what the function left in it.
  std::vector<std::pair<std::string, Tensor>> close_state();
  /// For when there is no memory to name them.
  void restore_unmoved_handles() noexcept;
  std::vector<Tensor> new_state();
  bool stays_in_graph(const LazyNode& node) const;
  void evaluate_captured(const std::vector<Tensor>& roots) const;

  const char* function_;
  DeviceChoice device_;
  StateClaim& claim_;
  OpenTrace trace_{OpenTrace::Kind::function};
  std::vector<Input> inputs_;
  std::vector<std::string> state_names_;
  std::map<std::string, Slot> slots_;
  std::map<const Tensor*, const Slot*> slot_at_;
  bool is_state_open_ = false;
};

}  // namespace sinter::frontend
