#pragma once

#include "onnxcut/rewrite/rule.h"

/// The families of rules, one for each file. simplify.cpp puts them in order.
namespace onnxcut {

// Moving data and computing shapes.
Rules noop_rules();
Rules size_rules();
Rules reshape_rules();
Rules transpose_rules();
Rules slice_rules();
Rules gather_rules();
Rules concat_rules();
Rules expand_rules();
Rules scatter_rules();
Rules horizontal_fusion_rules();
Rules region_rules();

// Arithmetic, fusion and control flow.
Rules cast_rules();
Rules clip_rules();
Rules arithmetic_rules();
Rules reduction_rules();
Rules logic_rules();
Rules optional_part_rules();
Rules affine_rules();
Rules gemm_rules();
Rules window_rules();
Rules activation_rules();
Rules normalization_rules();
Rules branch_rules();
Rules loop_rules();
Rules sequence_rules();

}  // namespace onnxcut
