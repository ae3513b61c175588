#include "job/syntax.h"

#include <atomic>

#include "job/command_line.h"

namespace onnxcut {
namespace {

std::atomic<const Syntax*> chosen_syntax = nullptr;

}  // namespace

const Syntax& syntax() { return chosen_syntax ? *chosen_syntax : command_line_syntax(); }

void set_syntax(const Syntax& chosen) { chosen_syntax = &chosen; }

}  // namespace onnxcut
