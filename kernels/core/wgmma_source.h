// wgmma has an operand for each accumulator, which no C++ template can spell. These write it as a
// member of a kernel's Config, for `n` right rows. `form` follows the instruction's "m64nN".
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace kiln::kernels {

// Multiply(d, left, right) sets d to left * right^T over `steps` of 32 bytes, which the operands'
// Step describes. It is one statement, because the compiler's time grows with each copy of d.
std::string WgmmaMultiply(int n, absl::string_view form, int steps);

// AddStep(d, left, right) adds the product over 32 bytes to d. `left` is a descriptor, or else four
// registers. `transposes` ends the instruction, for the types that have them.
std::string WgmmaAddStep(int n, absl::string_view form, bool left_in_registers,
                         absl::string_view transposes);

}  // namespace kiln::kernels
