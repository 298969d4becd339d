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
foreach(program kiln kilnd)
  install(FILES kiln.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME ${program})
endforeach()
