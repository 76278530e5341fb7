#include "cpu/kernels/families.hpp"

#include "cpu/kernels/register_tile.hpp"

namespace gradtape::detail::cpu {

extern Family attention_family;
extern Family batch_norm_family;
extern Family concat_family;
extern Family convolution_family;
extern Family copy_family;
extern Family cross_entropy_family;
extern Family eigensolver_family;
extern Family elimination_family;
extern Family extremes_family;
extern Family filter_gradient_family;
extern Family filter_packing_family;
extern Family group_norm_family;
extern Family layer_norm_family;
extern Family matmul_family;
extern Family place_slice_family;
extern Family pooling_family;
extern Family random_family;
extern Family recurrence_family;
extern Family reduce_family;
extern Family reflection_family;
extern Family running_family;
extern Family scatter_family;
extern Family secular_family;
extern Family softmax_family;
extern Family sort_family;
extern Family stream_family;
extern Family take_family;
extern Family triangle_family;
extern Family winograd_family;

constexpr std::array families{
    &attention_family,  &batch_norm_family,      &concat_family,         &convolution_family,
    &copy_family,       &cross_entropy_family,   &eigensolver_family,    &elimination_family,
    &extremes_family,   &filter_gradient_family, &filter_packing_family, &group_norm_family,
    &layer_norm_family, &matmul_family,          &place_slice_family,    &pooling_family,
    &random_family,     &recurrence_family,      &reduce_family,         &reflection_family,
    &running_family,    &scatter_family,         &secular_family,        &softmax_family,
    &sort_family,       &stream_family,          &take_family,           &triangle_family,
    &winograd_family,
};

/// The one symbol that this instruction set's copy of the kernels exports.
extern "C" constinit const KernelSet GRADTAPE_KERNEL_TABLE{&formula_kernels, &conversion_kernels, gather,
                                                           tile_columns<std::byte>, families};

}  // namespace gradtape::detail::cpu
