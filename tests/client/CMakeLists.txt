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

# libkiln as a server uses it, with a real daemon: first over the fake driver, then on a GPU.
file(GLOB abi_sources CONFIGURE_DEPENDS abi/*.cc)
add_executable(client_abi_test ${abi_sources})
target_link_libraries(client_abi_test PRIVATE
  kiln_client kiln_fake_driver kiln_test_support GTest::gmock_main)
if(KILN_SANITIZER)
  target_compile_definitions(client_abi_test PRIVATE KILN_SANITIZED)
endif()
add_test(NAME client_abi_test COMMAND client_abi_test)
kiln_sanitize(client_abi_test address thread)

add_executable(client_gpu_test gpu/client_gpu_test.cc)
target_include_directories(client_gpu_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(client_gpu_test PRIVATE
  kiln_client kiln_test_support GTest::gmock ${CMAKE_DL_LIBS})
add_test(NAME client_gpu_test COMMAND client_gpu_test)
set_tests_properties(client_gpu_test PROPERTIES SKIP_RETURN_CODE 77)
