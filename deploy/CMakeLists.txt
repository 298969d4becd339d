include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
install(TARGETS kiln_client EXPORT kiln LIBRARY NAMELINK_COMPONENT development)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/client/include/kiln TYPE INCLUDE COMPONENT development)
install(EXPORT kiln NAMESPACE kiln:: FILE kiln-config.cmake DESTINATION ${package_dir}
        COMPONENT development)
write_basic_package_version_file(kiln-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kiln-config-version.cmake DESTINATION ${package_dir}
        COMPONENT development)

# Relative to the file itself, so that the install can move.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(kiln.pc.in kiln.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kiln.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)

install(FILES systemd/kilnd.service systemd/kilnd.socket systemd/kiln-prewarm.service
        DESTINATION lib/systemd/system)
install(FILES systemd/kiln.sysusers DESTINATION lib/sysusers.d RENAME kiln.conf)
install(FILES kilnd.toml ${PROJECT_SOURCE_DIR}/examples/headline.csv
        DESTINATION ${CMAKE_INSTALL_DATADIR}/kiln)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/NOTICE ${PROJECT_SOURCE_DIR}/README.md
              ${PROJECT_SOURCE_DIR}/CHANGELOG.md ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)

find_program(HELP2MAN help2man)
if(HELP2MAN AND NOT SKBUILD)
  set(man ${CMAKE_CURRENT_BINARY_DIR}/man)
  add_custom_command(
    OUTPUT ${man}/man1/kiln.1
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man/build.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${man}
    DEPENDS kiln kilnd man/build.sh man/kiln.h2m man/kilnd.h2m
    VERBATIM)
  add_custom_target(kiln_man ALL DEPENDS ${man}/man1/kiln.1)
  install(DIRECTORY ${man}/ TYPE MAN OPTIONAL)
endif()

foreach(program kiln kilnd)
  install(FILES kiln.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME ${program})
endforeach()
