#include "client/lib/small_tensor_maps.h"

#include <gtest/gtest.h>

namespace kiln::client {
namespace {

constexpr uint64_t kEveryBit = ~uint64_t{0};

TEST(SmallTensorMaps, ATensorIsSmallByTheMemoryThatItSpans) {
  const kiln_tensor_map marked = {{0, kEveryBit}};
  kiln_tensor tensor{};
  tensor.dtype = KILN_FP32;
  tensor.rank = 2;
  tensor.shape[0] = 128;
  tensor.shape[1] = 255;
  tensor.strides[0] = 256;
  tensor.strides[1] = 1;
  EXPECT_TRUE(IsWronglyMarkedLarge(tensor, marked));
  EXPECT_FALSE(IsWronglyMarkedLarge(tensor, {}));
  tensor.shape[1] = 256;
  EXPECT_FALSE(IsWronglyMarkedLarge(tensor, marked));
  tensor.shape[1] = 4;
  tensor.strides[0] = 1024;
  EXPECT_FALSE(IsWronglyMarkedLarge(tensor, marked));
}

TEST(SmallTensorMaps, OnlyBlackwellWithAFaultyDriverLosesTheOneBit) {
  const auto second_word = [](int major, int driver_version) {
    kiln_tensor_map map = {{0, kEveryBit}};
    ClearLargeMark({.major = major, .driver_version = driver_version}, map);
    return map.opaque[1];
  };
  EXPECT_EQ(second_word(10, 13010), 0xFFFF'FFFF'FFDF'FFFF);
  EXPECT_EQ(second_word(10, 13020), kEveryBit);
  EXPECT_EQ(second_word(9, 13010), kEveryBit);
}

}  // namespace
}  // namespace kiln::client
