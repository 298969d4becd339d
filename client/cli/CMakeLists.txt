find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_library(CSV_LIBRARY csv REQUIRED)
kiln_add_folders(model)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(kiln_cli_support STATIC ${support_sources})
target_link_libraries(kiln_cli_support PUBLIC kiln_base kiln_proto kiln_autostart absl::time
                      PRIVATE gRPC::grpc++ nlohmann_json::nlohmann_json ICU::uc
                              ${CSV_LIBRARY})

file(GLOB sources CONFIGURE_DEPENDS *.cc commands/*.cc)
add_executable(kiln ${sources})
target_link_libraries(kiln PRIVATE kiln_cli_support kiln_calibrate kiln_harness kiln_model CLI11::CLI11)
install(TARGETS kiln)
