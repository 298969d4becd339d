#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kiln::fake {

struct KernelParameter {
  size_t offset = 0;
  size_t size = 0;
};

// The parameters of each kernel in a cubin, by entry name. Nothing if `image` is not a cubin.
std::optional<std::map<std::string, std::vector<KernelParameter>>> ReadKernels(const void* image);

}  // namespace kiln::fake
