file(GLOB sources CONFIGURE_DEPENDS *.cc)
find_package(CLI11 REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET GLOBAL libsystemd)
# A test links these with a registry of its own.
add_library(kilnd_main OBJECT ${sources})
target_link_libraries(kilnd_main PUBLIC kiln_rpc CLI11::CLI11 prometheus-cpp::pull
                      PkgConfig::systemd absl::synchronization gRPC::grpc++_reflection
                      tomlplusplus::tomlplusplus)
add_executable(kilnd)
target_link_libraries(kilnd PRIVATE kilnd_main)
install(TARGETS kilnd)
