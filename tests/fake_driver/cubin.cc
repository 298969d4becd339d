#include "tests/fake_driver/cubin.h"

#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace kiln::fake {
namespace {

template <typename Value>
Value ReadAt(const char* bytes) {
  Value value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

// A kernel's ".nv.info" section is a run of attributes, each of a format byte, a kind byte and 16
// bits that hold its value or the size of the data that follows.
std::vector<KernelParameter> ReadParameters(std::string_view info) {
  constexpr char kSizedFormat = 0x04;
  constexpr char kParameterKind = 0x17;
  struct ParameterRecord {
    uint32_t unused;
    uint16_t ordinal;
    uint16_t offset;
    uint32_t flags : 18;
    uint32_t size : 14;
  };
  std::vector<KernelParameter> parameters;
  while (info.size() >= 4) {
    if (info[1] == kParameterKind) {
      const auto record = ReadAt<ParameterRecord>(&info[4]);
      parameters.resize(std::max<size_t>(parameters.size(), record.ordinal + 1));
      parameters[record.ordinal] = {record.offset, record.size};
    }
    info.remove_prefix(4 + (info[0] == kSizedFormat ? ReadAt<uint16_t>(&info[2]) : 0));
  }
  return parameters;
}

}  // namespace

std::optional<std::map<std::string, std::vector<KernelParameter>>> ReadKernels(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  if (std::strncmp(bytes, ELFMAG, SELFMAG) != 0) return std::nullopt;
  const auto header = ReadAt<Elf64_Ehdr>(bytes);
  if (header.e_machine != EM_CUDA) return std::nullopt;
  const auto section_at = [&](size_t index) {
    return ReadAt<Elf64_Shdr>(bytes + header.e_shoff + index * header.e_shentsize);
  };
  const char* names = bytes + section_at(header.e_shstrndx).sh_offset;

  constexpr std::string_view kInfoPrefix = ".nv.info.";
  std::map<std::string, std::vector<KernelParameter>> kernels;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr section = section_at(i);
    const std::string name = names + section.sh_name;
    if (!name.starts_with(kInfoPrefix)) continue;
    kernels[name.substr(kInfoPrefix.size())] =
        ReadParameters({bytes + section.sh_offset, section.sh_size});
  }
  return kernels;
}

}  // namespace kiln::fake
