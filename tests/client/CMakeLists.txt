find_package(rapidcheck REQUIRED)

# The library's parts, on recipes and replies written for the test.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cc)
add_executable(client_unit_test ${unit_sources})
target_link_libraries(client_unit_test PRIVATE
  kiln_client_parts kiln_fake_driver kiln_proto rapidcheck GTest::gmock_main)
add_test(NAME client_unit_test COMMAND client_unit_test)
set_tests_properties(client_unit_test PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
kiln_sanitize(client_unit_test address)

foreach(fuzzer recipe_fuzzer grpc_reply_fuzzer)
  kiln_add_fuzzer(${fuzzer} LIBRARIES kiln_client_parts kiln_fake_driver CORPUS corpus/${fuzzer})
endforeach()
