find_package(nlohmann_json REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_library(CSV_LIBRARY csv REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_tools_support STATIC ${sources})
target_link_libraries(kiln_tools_support PUBLIC kiln_base kiln_proto kiln_autostart absl::time
                      nlohmann_json::nlohmann_json PRIVATE gRPC::grpc++ ICU::uc ${CSV_LIBRARY})
