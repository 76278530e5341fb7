#pragma once

#include <gradtape/indexing.hpp>
#include <optional>

namespace gradtape::detail {

/// `labels` as int64, once each is known to be in [0, classes) or to be `ignored`. The check reads them.
Tensor checked_labels(const char* call, const Tensor& labels, std::int64_t classes,
                      std::optional<std::int64_t> ignored = {});

/// The same for the lengths of sequences, which are from 0 to `steps`.
Tensor checked_lengths(const char* call, const Tensor& lengths, std::int64_t steps);

/// The same for indices of rows, which do not count from the end.
Tensor checked_rows(const char* call, const Tensor& indices, std::int64_t rows);

/// `take_along_axis`, for int64 indices that are in range by construction, such as an argmax. Nothing
/// is read, so a compiled function is not cut short. The other axes of `indices` are 1 or those of `x`.
Tensor take_unchecked(const Tensor& x, const Tensor& indices, int axis);

/// Its transpose: `picks` added into zeros that have `length` places along `axis`.
Tensor scatter_unchecked(const Tensor& picks, const Tensor& indices, int axis, std::int64_t length);

}  // namespace gradtape::detail
