# kiln_daemon is the daemon's parts; kilnd, from main/, puts them together.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_daemon STATIC ${sources})
target_link_libraries(kiln_daemon PUBLIC kiln_cache kiln_compiler kiln_registry kiln_proto_grpc
                      absl::synchronization PRIVATE PkgConfig::zstd absl::cleanup)

kiln_add_folders(sources main)
