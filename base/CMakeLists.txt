file(GLOB sources CONFIGURE_DEPENDS *.cc)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
find_package(spdlog REQUIRED)
add_library(kiln_base STATIC ${sources})
target_link_libraries(kiln_base PUBLIC kiln_options absl::statusor absl::strings absl::str_format
                      PRIVATE PkgConfig::crypto spdlog::spdlog)
