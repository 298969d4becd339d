find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc commands/*.cc)
add_executable(kiln ${sources})
target_link_libraries(kiln PRIVATE kiln_tools_support kiln_calibrate kiln_harness kiln_model kiln_shims
                      CLI11::CLI11)
add_dependencies(kiln kiln-nvcc)
install(TARGETS kiln)
