#include "daemon/frontends/builtin/similar_strings.h"

#include <zstd.h>

#include <memory>
#include <stdexcept>

namespace kiln::daemon {
namespace {

// With the buffers that it gets here, zstd fails only for lack of memory.
size_t SizeOrThrow(size_t result) {
  if (ZSTD_isError(result) != 0) throw std::runtime_error(ZSTD_getErrorName(result));
  return result;
}

}  // namespace

void SimilarStrings::Append(const std::string& text) {
  if (frames_.empty()) first_ = text;
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  std::string frame(ZSTD_compressBound(text.size()), '\0');
  const size_t size = SizeOrThrow(ZSTD_compress_usingDict(context.get(), frame.data(), frame.size(),
                                                          text.data(), text.size(), first_.data(),
                                                          first_.size(), ZSTD_CLEVEL_DEFAULT));
  frames_.emplace_back(frame, 0, size);
}

std::string SimilarStrings::operator[](size_t index) const {
  const std::string& frame = frames_.at(index);
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  std::string text(ZSTD_getFrameContentSize(frame.data(), frame.size()), '\0');
  SizeOrThrow(ZSTD_decompress_usingDict(context.get(), text.data(), text.size(), frame.data(),
                                        frame.size(), first_.data(), first_.size()));
  return text;
}

size_t SimilarStrings::bytes() const {
  size_t bytes = first_.capacity() + frames_.capacity() * sizeof(std::string);
  for (const std::string& frame : frames_) bytes += frame.capacity();
  return bytes;
}

}  // namespace kiln::daemon
