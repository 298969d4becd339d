#pragma once

#include <span>
#include <vector>

#include "client/lib/client.h"
#include "client/lib/grow_only_list.h"
#include "kiln/module.h"
#include "kiln/v1/sources.pb-c.h"

struct kiln_kernel {
  kiln_module* module;
  size_t index;
  const Kiln__V1__CompiledKernel* compiled;
};

namespace kiln::client {

// A user's compiled source. It keeps its cubin, so another context can load it with no daemon.
class UserModule {
 public:
  explicit UserModule(Client& client) : client_(client) {}

  // Once, before anything else.
  Status Compile(const kiln_source& source);

  const char* log() const { return response_->log; }
  const Kiln__V1__Artifact& artifact() const { return *response_->artifact; }
  std::span<const kiln_kernel> kernels() const { return kernels_; }
  Status FindKernel(const char* name, const kiln_kernel*& kernel) const;

  Status Launch(const kiln_kernel& kernel, const kiln_launch_shape& shape,
                std::span<const kiln_argument> arguments, const kiln_launch_options& options);

 private:
  struct Loaded {
    const Context* context;
    std::vector<CUfunction> functions;  // By kernel.
  };

  Status Load(Context& context, const Loaded*& loaded);

  Client& client_;
  // Empty if the source named its own, and only the driver knows which GPUs run that.
  std::string device_arch_;
  Unpacked<Kiln__V1__CompileResponse> response_;
  std::vector<kiln_kernel> kernels_;
  GrowOnlyList<Loaded> loaded_;
};

}  // namespace kiln::client

struct kiln_module : kiln::client::UserModule {
  using UserModule::UserModule;
};
