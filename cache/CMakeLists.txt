file(GLOB sources CONFIGURE_DEPENDS *.cc)
pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET GLOBAL sqlite3)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET GLOBAL hiredis)
add_library(kiln_cache STATIC ${sources})
target_link_libraries(kiln_cache PUBLIC kiln_base kiln_proto absl::time
                      PRIVATE PkgConfig::sqlite PkgConfig::zstd PkgConfig::hiredis PkgConfig::crypto
                              absl::cleanup)
