// What a Tensor says about itself, and reading its numbers out.

#include <gradtape/pointwise.hpp>
#include <gradtape/tensor.hpp>
#include <mutex>

#include "core/fail.hpp"
#include "core/spin_lock.hpp"
#include "ops/arrays.hpp"
#include "tape/batching.hpp"

namespace gradtape {

using namespace detail;

namespace {

/// The array behind a tensor whose numbers are about to be read.
const Array& readable(const char* call, const Tensor& x) {
  layout_of(x, call);
  if (is_batched(x)) throw BatchedRead(call);
  if (x.tag().tape == 0) return x.array();
  // Only a custom backward cares whether it is tracked, so another thread's tensor may be read.
  if (Tensors* reads = recorder().tracked_reads; reads != nullptr && is_tracked(x)) reads->push_back(x);
  return x.array();
}

}  // namespace

Shape Tensor::shape() const { return layout_of(*this, "shape").shape; }

std::int64_t Tensor::shape(int axis) const { return layout_of(*this, "shape").shape[axis]; }

int Tensor::ndim() const { return layout_of(*this, "ndim").rank(); }

std::int64_t Tensor::size() const { return layout_of(*this, "size").size; }

DType Tensor::dtype() const { return layout_of(*this, "dtype").dtype; }

Device Tensor::device() const {
  layout_of(*this, "device");
  return device_of(array_);
}

bool Tensor::is_tracked() const { return is_tracked_at_any_level(*this); }

std::size_t Tensor::vector_size() const {
  // Only a broadcast view can be larger than this, and no vector could hold it.
  constexpr Index most = Index{1} << 37;
  if (size() > most) fail("to_vector: out of memory for the {} elements of shape {}", size(), shape());
  return static_cast<std::size_t>(size());
}

void Tensor::read(const char* call, void* out, DType dtype, std::size_t count) const {
  const Array& array = readable(call, *this);
  const Layout& layout = array->layout;
  if (static_cast<std::size_t>(layout.size) != count) {
    fail("{}: expected a tensor of {} element{}, got shape {}", call, count, count == 1 ? "" : "s",
         layout.shape);
  }
  if (count == 0) return;
  Array copy;
  if (has_accelerator() || !layout.contiguous) copy = contiguous(Tensor(array).to(Device::cpu));
  const std::byte* data = (copy ? copy : array)->data();
  if (dtype == layout.dtype) {
    std::memcpy(out, data, layout.bytes());
  } else {
    const Kernel& conversion = (*cpu::kernels().conversions)[static_cast<std::size_t>(dtype)];
    conversion.loops[static_cast<std::size_t>(layout.dtype)](&data, 0, static_cast<std::byte*>(out),
                                                             layout.size);
  }
}

const void* Tensor::row_major(DType dtype) const {
  Node& node = *readable("view", *this);
  if (dtype != node.layout.dtype)
    fail("view: asked for {} elements, but the tensor is {}; use to_vector or astype", dtype,
         node.layout.dtype);
  if (node.layout.contiguous) return node.data();
  static constinit SpinLock lock;
  const auto kept = [&](const Array& offered) {
    const std::lock_guard guard(lock);
    if (!node.row_major) node.row_major = offered;
    return node.row_major;
  };
  const Array copy = kept({});
  return (copy ? copy : kept(contiguous(array_)))->data();
}

}  // namespace gradtape
