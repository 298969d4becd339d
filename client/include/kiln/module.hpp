// Your own CUDA kernels from C++17 and later. kiln/module.h has the contracts.
#ifndef KILN_MODULE_HPP_
#define KILN_MODULE_HPP_

#include <array>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "kiln/kiln.hpp"
#include "kiln/module.h"

namespace kiln {

struct Source {
  std::string text;
  std::vector<std::string> kernels = {};
  std::vector<std::string> defines = {};
  std::vector<std::string> options = {};
  std::vector<std::string> libraries = {};
  std::map<std::string, std::string> headers = {};  // Content by name.
  std::string file_name = {};
  std::string arch = {};
};

// What goes between <<< and >>>.
struct LaunchConfig {
  std::array<uint32_t, 3> grid = {};
  std::array<uint32_t, 3> block = {};
  std::array<uint32_t, 3> cluster = {};
  uint32_t shared_bytes = 0;
  void* stream = nullptr;
  uint32_t flags = 0;  // KILN_LAUNCH_*
};

inline kiln_tensor_map MakeTensorMap(const kiln_tensor& tensor,
                                     const std::array<uint32_t, KILN_MAX_RANK>& box,
                                     uint32_t swizzle_bytes = 0) {
  kiln_tensor_map map;
  ThrowIfError(kiln_tensor_map_encode(&tensor, box.data(), swizzle_bytes, &map));
  return map;
}

// Keeps its module alive, but not its client.
class Kernel {
 public:
  explicit Kernel(std::shared_ptr<const kiln_kernel> kernel) : kernel_(std::move(kernel)) {}

  const kiln_kernel* get() const { return kernel_.get(); }

  kiln_kernel_info Info() const {
    Sized<kiln_kernel_info> info;
    ThrowIfError(kiln_kernel_get_info(get(), &info));
    return info;
  }

  // Arguments are passed as they are: no conversion makes an int a float.
  template <typename... Arguments>
  void Launch(const LaunchConfig& config, Arguments... arguments) const {
    static_assert((std::is_trivially_copyable_v<Arguments> && ...));
    Sized<kiln_launch_shape> shape;
    for (size_t axis = 0; axis < config.grid.size(); ++axis) {
      shape.grid[axis] = config.grid[axis];
      shape.block[axis] = config.block[axis];
      shape.cluster[axis] = config.cluster[axis];
    }
    shape.shared_bytes = config.shared_bytes;
    LaunchOptions options;
    options.stream = config.stream;
    options.flags = config.flags;
    const std::array<kiln_argument, sizeof...(Arguments)> list = {
        kiln_argument{&arguments, sizeof(Arguments)}...};
    ThrowIfError(kiln_kernel_launch(get(), &shape, list.data(), list.size(), &options));
  }

 private:
  std::shared_ptr<const kiln_kernel> kernel_;
};

class Module {
 public:
  // Compiles `source` and, unless it names an arch, loads it into the current context.
  Module(const Client& client, const Source& source) {
    std::vector<kiln_header> headers;
    headers.reserve(source.headers.size() + 1);
    for (const auto& [name, content] : source.headers) {
      headers.push_back({name.c_str(), content.c_str()});
    }
    headers.emplace_back();
    const auto kernels = NullTerminated(source.kernels);
    const auto defines = NullTerminated(source.defines);
    const auto options = NullTerminated(source.options);
    const auto libraries = NullTerminated(source.libraries);
    Sized<kiln_source> plain;
    plain.text = source.text.c_str();
    plain.file_name = source.file_name.c_str();
    plain.arch = source.arch.c_str();
    plain.headers = headers.data();
    plain.kernels = kernels.data();
    plain.defines = defines.data();
    plain.options = options.data();
    plain.libraries = libraries.data();
    kiln_module* compiled = nullptr;
    ThrowIfError(kiln_compile(client.get(), &plain, &compiled));
    module_.reset(compiled, kiln_module_destroy);
  }

  const kiln_module* get() const { return module_.get(); }
  std::string Log() const { return kiln_module_log(get()); }

  kiln_module_info Info() const {
    Sized<kiln_module_info> info;
    ThrowIfError(kiln_module_get_info(get(), &info));
    return info;
  }

  // With no name, the module's only kernel.
  Kernel Find(const char* name = nullptr) const {
    const kiln_kernel* kernel = nullptr;
    ThrowIfError(kiln_module_find_kernel(get(), name, &kernel));
    return Kernel({module_, kernel});
  }

 private:
  static std::vector<const char*> NullTerminated(const std::vector<std::string>& strings) {
    std::vector<const char*> list(strings.size() + 1);
    for (size_t i = 0; i < strings.size(); ++i) list[i] = strings[i].c_str();
    return list;
  }

  std::shared_ptr<kiln_module> module_;
};

}  // namespace kiln

#endif  // KILN_MODULE_HPP_
