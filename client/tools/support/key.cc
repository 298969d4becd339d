#include "client/tools/support/key.h"

#include "absl/strings/str_cat.h"

namespace kiln::tools {

std::string DescribeOperation(const v1::RequestKey& key) {
  std::string text = absl::StrCat(key.op(), " ", key.dtype(), " ", key.layout());
  if (key.groups() > 1) absl::StrAppend(&text, " groups=", key.groups());
  if (key.accumulate()) text += " accumulate";
  if (key.batch_invariant()) text += " batch-invariant";
  return text;
}

std::string DescribeShape(const v1::Shape& shape) {
  return absl::StrCat(shape.m(), "x", shape.n(), "x", shape.k());
}

}  // namespace kiln::tools
