#include "client/lib/user_module.h"

#include <algorithm>
#include <cstring>

#include "client/lib/abi.h"
#include "client/lib/launch.h"

namespace kiln::client {
namespace {

constexpr size_t kMaxUserArguments = 512;

ProtobufCBinaryData AsBytes(const char* text) {
  return {std::strlen(Field(text)), reinterpret_cast<uint8_t*>(Field(text))};
}

void SetRepeated(const char* const* null_terminated, char**& field, size_t& count) {
  field = const_cast<char**>(null_terminated);
  while (field != nullptr && field[count] != nullptr) ++count;
}

// From Hopper on, only an `a` target has all of a GPU's instructions, such as tcgen05.
std::string FullTarget(const Device& device) {
  return device.IsHopperOrLater() && !device.arch.ends_with('a') ? device.arch + 'a' : device.arch;
}

LaunchShape::Dim3 ZerosToOnes(const uint32_t (&size)[3]) {
  return {std::max(size[0], 1U), std::max(size[1], 1U), std::max(size[2], 1U)};
}

Status CheckArguments(const Kiln__V1__CompiledKernel& kernel,
                      std::span<const kiln_argument> arguments) {
  if (arguments.size() != kernel.n_parameter_bytes) {
    return Error(KILN_INVALID_ARGUMENT, kernel.name, " takes ", kernel.n_parameter_bytes,
                 " arguments, but got ", arguments.size());
  }
  if (arguments.size() > kMaxUserArguments) {
    return Error(KILN_UNSUPPORTED, "a kernel may take at most ", kMaxUserArguments, " arguments");
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const size_t size = arguments[i].data != nullptr ? arguments[i].size : 0;
    if (size != kernel.parameter_bytes[i]) {
      return Error(KILN_INVALID_ARGUMENT, "argument ", i + 1, " of ", kernel.name, " must have ",
                   kernel.parameter_bytes[i], " bytes, but has ", size);
    }
  }
  return {};
}

}  // namespace

Status UserModule::Compile(const kiln_source& source) {
  KILN_TRY(CheckNotNull("source.text", source.text));
  Context* context = nullptr;
  Kiln__V1__FetchOptions fetch = KILN__V1__FETCH_OPTIONS__INIT;
  std::string target = Field(source.arch);
  if (target.empty()) {
    KILN_TRY(client_.CurrentContext(nullptr, {}, context));
    device_arch_ = context->device().arch;
    target = FullTarget(context->device());
    fetch.driver_version = context->device().driver_version;
  }

  std::vector<Kiln__V1__CompileRequest__Header> headers;
  for (const kiln_header* given = source.headers; given != nullptr && given->name != nullptr;
       ++given) {
    auto& header = headers.emplace_back();
    kiln__v1__compile_request__header__init(&header);
    header.name = Field(given->name);
    header.content = AsBytes(given->content);
  }
  std::vector<Kiln__V1__CompileRequest__Header*> header_list(headers.size());
  for (size_t i = 0; i < headers.size(); ++i) header_list[i] = &headers[i];

  Kiln__V1__CompileRequest request = KILN__V1__COMPILE_REQUEST__INIT;
  request.source = AsBytes(source.text);
  request.file_name = Field(source.file_name);
  request.headers = header_list.data();
  request.n_headers = header_list.size();
  SetRepeated(source.kernels, request.kernels, request.n_kernels);
  SetRepeated(source.defines, request.defines, request.n_defines);
  SetRepeated(source.options, request.options, request.n_options);
  SetRepeated(source.libraries, request.libraries, request.n_libraries);
  request.arch = Field(target.c_str());
  request.compiler = Field(client_.compiler().c_str());
  request.fetch = &fetch;
  KILN_TRY(client_.channel().Call("/kiln.v1.Sources/Compile", request.base,
                                  kiln__v1__compile_response__descriptor, response_));
  if (response_->artifact == nullptr || response_->artifact->metadata == nullptr)
    return Error(KILN_INTERNAL, "kilnd's reply lacks a cubin");

  for (size_t i = 0; i < response_->n_kernels; ++i) {
    kernels_.push_back({static_cast<kiln_module*>(this), i, response_->kernels[i]});
  }
  const Loaded* loaded = nullptr;
  return context != nullptr ? Load(*context, loaded) : Status();
}

Status UserModule::FindKernel(const char* name, const kiln_kernel*& kernel) const {
  std::string names;
  for (const kiln_kernel& candidate : kernels_) {
    const Kiln__V1__CompiledKernel& compiled = *candidate.compiled;
    if (name == nullptr
            ? kernels_.size() == 1
            : strcmp(name, compiled.name) == 0 || strcmp(name, compiled.lowered_name) == 0) {
      kernel = &candidate;
      return {};
    }
    names += Concat(names.empty() ? "" : "; ", compiled.name);
  }
  return Error(KILN_INVALID_ARGUMENT,
               name != nullptr ? Concat("there is no kernel \"", name, "\"") : "name one kernel",
               ": the module has ", names);
}

Status UserModule::Launch(const kiln_kernel& kernel, const kiln_launch_shape& shape,
                          std::span<const kiln_argument> arguments,
                          const kiln_launch_options& options) {
  KILN_TRY(CheckArguments(*kernel.compiled, arguments));
  Context* context = nullptr;
  KILN_TRY(client_.CurrentContext(options.stream, {}, context));
  const Loaded* loaded = loaded_.Find([&](const Loaded& in) { return in.context == context; });
  if (loaded == nullptr) [[unlikely]] {
    KILN_TRY(client_.AdmitMiss(options.flags, kernel.compiled->name));
    KILN_TRY(Load(*context, loaded));
  }
  if (shape.grid[0] == 0 || (options.flags & KILN_LAUNCH_LOAD_ONLY) != 0) return {};

  std::array<void*, kMaxUserArguments> parameters;
  std::transform(arguments.begin(), arguments.end(), parameters.begin(),
                 [](const kiln_argument& argument) { return const_cast<void*>(argument.data); });
  const LaunchShape launch = {
      .grid = ZerosToOnes(shape.grid),
      .block = ZerosToOnes(shape.block),
      .cluster = ZerosToOnes(shape.cluster),
      .shared_bytes = shape.shared_bytes,
      .pdl = (options.flags & KILN_LAUNCH_PDL) != 0 &&
             context->device().AllowsPdl(context->driver(), options.stream),
  };
  return LaunchFunction(context->driver(), loaded->functions[kernel.index], launch, options.stream,
                        parameters.data());
}

Status UserModule::Load(Context& context, const Loaded*& loaded) {
  if (!device_arch_.empty() && context.device().arch != device_arch_) {
    return Error(KILN_UNSUPPORTED, "the module was compiled for ", device_arch_,
                 ", but this GPU is ", context.device().arch, ": compile it again in this context");
  }
  CUmodule module = nullptr;
  KILN_TRY(context.modules().Load(*response_->artifact, module));
  std::vector<CUfunction> functions(kernels_.size());
  for (const kiln_kernel& kernel : kernels_) {
    KILN_TRY(context.modules().GetFunction(module, kernel.compiled->lowered_name,
                                           functions[kernel.index]));
  }
  loaded = &loaded_.FindOrAdd([&](const Loaded& in) { return in.context == &context; }, &context,
                              std::move(functions));
  return {};
}

}  // namespace kiln::client
