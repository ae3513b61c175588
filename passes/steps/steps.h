#pragma once

#include "onnxcut/recipe/step.h"

/// The built-in steps, by topic. catalog.cpp lists them in the order of the reference page.
namespace onnxcut {

Steps cutting_steps();

Steps interface_steps();

Steps editing_steps();

Steps simplifying_steps();

Steps checking_steps();

}  // namespace onnxcut
