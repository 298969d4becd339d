#pragma once

#include <string>

#include "kiln/v1/key.pb.h"

namespace kiln::tools {

// Such as "gemm fp8 nt", with whatever else is not the default.
std::string DescribeOperation(const v1::RequestKey& key);

// Such as "64x4096x7168".
std::string DescribeShape(const v1::Shape& shape);

}  // namespace kiln::tools
