find_package(nlohmann_json REQUIRED)

# The readers and the fitting, in process.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cc)
add_executable(cli_unit_test ${unit_sources})
target_link_libraries(cli_unit_test PRIVATE
  kiln_calibrate kiln_registry kiln_test_support GTest::gmock_main)
add_test(NAME cli_unit_test COMMAND cli_unit_test)
kiln_sanitize(cli_unit_test address)

kiln_add_fuzzer(shapes_file_fuzzer LIBRARIES kiln_tools_support kiln_registry CORPUS corpus)

# LD_PRELOAD cannot hold a path with a space, so this lies on the fake driver's search path.
add_library(host_arithmetic MODULE host_arithmetic.cc)
set_target_properties(host_arithmetic PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:kiln_fake_driver>)
target_include_directories(host_arithmetic PRIVATE ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(host_arithmetic PRIVATE kiln_options ${CMAKE_DL_LIBS})

# The kiln program against a real daemon, with the fake driver where it needs a GPU.
file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cc)
add_executable(cli_commands_test ${command_sources})
add_dependencies(cli_commands_test kiln kilnd_with_row_norm kiln_fake_driver host_arithmetic)
target_link_libraries(cli_commands_test PRIVATE
  kiln_test_support nlohmann_json::nlohmann_json GTest::gmock_main)
target_compile_definitions(cli_commands_test PRIVATE
  KILN_PATH="$<TARGET_FILE:kiln>"
  FAKE_DRIVER_FOLDER="$<TARGET_FILE_DIR:kiln_fake_driver>"
  HOST_ARITHMETIC="$<TARGET_FILE_NAME:host_arithmetic>"
  HEADLINE_PATH="${PROJECT_SOURCE_DIR}/examples/headline.csv")
# One unit, as each file would otherwise compile nlohmann-json and GoogleMock again.
set_target_properties(cli_commands_test PROPERTIES UNITY_BUILD ON)
add_test(NAME cli_commands_test COMMAND cli_commands_test)
