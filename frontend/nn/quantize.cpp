#include "frontend/nn/quantize.h"

#include <sinter/nn/attention.h>
#include <sinter/nn/convolution.h>
#include <sinter/nn/linear.h>
#include <sinter/nn/quantize.h>
#include <sinter/ops.h>

#include <algorithm>
#include <map>

#include "frontend/core/context.h"
#include "frontend/core/lazy_node.h"
#include "frontend/nn/modules.h"
#include "frontend/quantize/calibration.h"
#include "frontend/quantize/format.h"
#include "graph/support/fail.h"

namespace sinter {
namespace {

using namespace frontend;

/// While it lives, it keeps the range of each weight's inputs. A weight is known by its value, so
/// a copy of the model counts too.
class Calibration {
 public:
  explicit Calibration(const std::vector<WeightSite>& sites) {
    for (const WeightSite& site : sites) ranges_[&node_of(*site.plain)];
    current = this;
  }
  Calibration(const Calibration&) = delete;
  Calibration& operator=(const Calibration&) = delete;
  ~Calibration() { current = outer_; }

  void note(const Tensor& weight, const Tensor& x) {
    const auto found = ranges_.find(&node_of(weight));
    if (found == ranges_.end()) return;
    if (context.is_only_recording())
      fail("quantize: calibration must call the model outside compile and the other transforms");
    found->second = widened_range(found->second, x);
  }
  const Tensor& range_for(const Tensor& weight) const { return ranges_.at(&node_of(weight)); }

  static constinit thread_local Calibration* current;

 private:
  Calibration* outer_ = current;
  std::map<const LazyNode*, Tensor> ranges_;
};

constinit thread_local Calibration* Calibration::current = nullptr;

std::vector<WeightSite> chosen_sites(TreeView model, const nn::Selector& chosen, bool is_dynamic) {
  std::vector<WeightSite> sites = weight_sites_of(model);
  std::erase_if(sites, [&](const WeightSite& site) {
    // A convolution gains only from sums of many bytes.
    return site.quantized->has_value() ||
           (site.filters != nullptr && (!is_dynamic || site.plain->shape(1) == 1));
  });
  // Members know the tied names too.
  std::vector<Member> weights = members_of(model);
  std::erase_if(weights, [&](const Member& member) {
    return std::ranges::count(sites, member.handle, &WeightSite::plain) == 0;
  });
  check_patterns("quantize", chosen, weights);
  std::erase_if(weights, [&](const Member& member) { return !is_chosen(chosen, member); });
  std::erase_if(sites, [&](const WeightSite& site) {
    return std::ranges::count(weights, site.plain, &Member::handle) == 0;
  });
  if (sites.empty())
    fail("quantize: no floating weight of a linear, embedding or attention layer is chosen");
  return sites;
}

std::vector<Tensor> input_ranges(const std::vector<WeightSite>& sites,
                                 const std::function<void()>& calibrate) {
  const Calibration calibration(sites);
  calibrate();
  std::vector<Tensor> ranges;
  ranges.reserve(sites.size());
  for (const WeightSite& site : sites) {
    ranges.push_back(calibration.range_for(*site.plain));
    if (!site.is_embedding || ranges.back().is_defined()) check_range(site.name, ranges.back());
  }
  return ranges;
}

}  // namespace

std::vector<WeightSite> frontend::weight_sites_of(TreeView model) {
  std::vector<WeightSite> sites;
  for (const NamedModule& each : modules_of(model)) {
    const auto add = [&](const char* name, Tensor& plain, std::optional<QuantizedMatrix>& quantized,
                         Shape* filters = nullptr) {
      if (!plain.is_defined() && !quantized) return;
      sites.push_back({joined_name(each.name, name), &plain, &quantized,
                       *each.type == typeid(nn::Embedding), filters});
    };
    if (*each.type == typeid(nn::Linear)) {
      auto& layer = static_cast<nn::Linear&>(*each.module);
      add("weight", layer.weight, layer.quantized_weight);
    } else if (*each.type == typeid(nn::Embedding)) {
      auto& layer = static_cast<nn::Embedding&>(*each.module);
      add("weight", layer.weight, layer.quantized_weight);
    } else if (*each.type == typeid(nn::MultiheadAttention)) {
      auto& layer = static_cast<nn::MultiheadAttention&>(*each.module);
      add("in_proj_weight", layer.in_proj_weight, layer.quantized_in_proj_weight);
      add("q_proj_weight", layer.q_proj_weight, layer.quantized_q_proj_weight);
      add("k_proj_weight", layer.k_proj_weight, layer.quantized_k_proj_weight);
      add("v_proj_weight", layer.v_proj_weight, layer.quantized_v_proj_weight);
    } else if (*each.type == typeid(nn::Conv1d) || *each.type == typeid(nn::Conv2d) ||
               *each.type == typeid(nn::Conv3d)) {
      auto& layer = static_cast<nn::ConvBase&>(*each.module);
      add("weight", layer.weight, layer.quantized_weight, &layer.quantized_shape);
    }
  }
  return sites;
}

void frontend::note_input(const Tensor& weight, const Tensor& x) {
  if (Calibration::current != nullptr) Calibration::current->note(weight, x);
}

void nn::quantize(TreeRef model, const Selector& chosen, const Quantization& format,
                  const std::function<void()>& calibrate) {
  check_format("quantize", format, calibrate != nullptr);
  const std::vector<WeightSite> sites =
      chosen_sites(model, chosen, frontend::rounds_whole_rows(format));
  const std::vector<Tensor> ranges =
      calibrate ? input_ranges(sites, calibrate) : std::vector<Tensor>(sites.size());
  std::vector<QuantizedMatrix> matrices;
  matrices.reserve(sites.size());
  for (std::size_t i = 0; i < sites.size(); ++i) {
    // One at a time, so that equal layers share a plan.
    eval(matrices.emplace_back(sinter::quantize(sites[i].plain_matrix(), format, ranges[i])));
  }
  for (std::size_t i = 0; i < sites.size(); ++i) {
    *sites[i].quantized = matrices[i];
    if (sites[i].filters != nullptr) *sites[i].filters = sites[i].plain->shape();
    *sites[i].plain = Tensor();
  }
}

void nn::dequantize(TreeRef model) {
  for (const WeightSite& site : weight_sites_of(model)) {
    if (!*site.quantized) continue;
    *site.plain = sinter::dequantize(**site.quantized);
    if (site.filters != nullptr) *site.plain = reshape(*site.plain, *site.filters);
    site.quantized->reset();
  }
}

}  // namespace sinter
