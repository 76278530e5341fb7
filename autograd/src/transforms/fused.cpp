#include <gradtape/detail/fused.hpp>
#include <gradtape/transforms.hpp>

#include "compile/launch.hpp"

namespace gradtape::detail {

bool is_worth_fusing(const Tensor& x) {
  return launcher.depth == 0 && x.defined() &&
         x.array()->layout.size > most_unfused_elements.load(std::memory_order_relaxed) &&
         device_of(x.array()) == Device::cpu;
}

Tensor call_fused(Saved saved, const std::function<Tensor()>& f) {
  Fusion fusion;
  Tensor result = saved == Saved::kept ? f() : checkpoint(Forward([&](const Tensors&) { return f(); }))({});
  fusion.finish();
  return result;
}

}  // namespace gradtape::detail
