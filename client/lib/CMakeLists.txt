pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET GLOBAL libnghttp2)

# The Python package and the tools also open libcuda through this.
add_library(kiln_driver STATIC driver.cc)
target_include_directories(kiln_driver PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
target_include_directories(kiln_driver SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(kiln_driver PUBLIC kiln_options ${CMAKE_DL_LIBS})
set_target_properties(kiln_driver PROPERTIES CXX_VISIBILITY_PRESET hidden)

# One call to the daemon. The caches for other JITs also make theirs through this.
add_library(kiln_transport STATIC connection.cc grpc_call.cc)
target_include_directories(kiln_transport PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(kiln_transport PUBLIC kiln_options kiln_proto_c PkgConfig::nghttp2)
set_target_properties(kiln_transport PROPERTIES CXX_VISIBILITY_PRESET hidden)

# The library's parts, which tests and fuzzers also link directly.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(driver|connection|grpc_call).cc$")
add_library(kiln_client_parts OBJECT ${sources})
target_link_libraries(kiln_client_parts PUBLIC kiln_driver kiln_transport Threads::Threads)
# Only the C ABI is exported, so nothing can replace the functions that a launch inlines.
target_compile_options(kiln_client_parts PRIVATE -fno-semantic-interposition)

add_library(kiln_client SHARED)
add_library(kiln::client ALIAS kiln_client)
target_link_libraries(kiln_client PRIVATE kiln_client_parts)
target_include_directories(kiln_client PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(kiln_client PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(kiln_client PROPERTIES
  OUTPUT_NAME kiln EXPORT_NAME client SOVERSION 0
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
