#include <gradtape/nn/sequential.hpp>

#include "layers/shortcuts.hpp"

namespace gradtape::nn {

Tensor Sequential::forward(const Tensor& x) const { return forward_first(x, size()); }

Tensor Sequential::forward_first(const Tensor& x, std::int64_t count) const {
  if (count < -size() || count > size()) {
    throw Error(fmt::format("forward_first: a count of {} is beyond the {} layers", count, size()));
  }
  const auto end = (count < 0 ? children().end() : children().begin()) + count;
  Tensor y = x;
  for (auto child = children().begin(); child != end; ++child) {
    if (may_have_shortcuts_) {
      const auto ahead = [&](int i) { return i < end - child ? child[i].module.get() : nullptr; };
      if (Shortcuts::Taken taken = Shortcuts::take({ahead(0), ahead(1), ahead(2)}, y); taken.layers != 0) {
        y = std::move(taken.output);
        child += taken.layers - 1;
        continue;
      }
    }
    y = (*child->module)(y);
  }
  return y;
}

void Sequential::note(const Module& added) { may_have_shortcuts_ |= Shortcuts::may_end_with(added); }

Module& Sequential::layer(std::int64_t index) const {
  if (index < -size() || index >= size()) {
    throw Error(fmt::format("Sequential: there is no layer {} among {}", index, size()));
  }
  return *children()[static_cast<std::size_t>(index < 0 ? index + size() : index)].module;
}

}  // namespace gradtape::nn
