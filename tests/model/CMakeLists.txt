add_executable(model_test model_test.cc)
target_link_libraries(model_test PRIVATE kiln_model kiln_test_support GTest::gmock GTest::gtest_main)
add_test(NAME model COMMAND model_test)
