# The headers and the CMake package, which suit any machine. examples/ installs the trainers.
include(CMakePackageConfigHelpers)
set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/retape")

configure_package_config_file(cmake/retapeConfig.cmake.in package/retapeConfig.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR
  NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(package/retapeConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(DIRECTORY include/retape TYPE INCLUDE PATTERN kernels EXCLUDE)  # a link to the next one
install(DIRECTORY kernels DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/retape")
install(DIRECTORY cmake/ "${PROJECT_BINARY_DIR}/package/" DESTINATION "${package_dir}"
  PATTERN BuildFlags.cmake EXCLUDE PATTERN Install.cmake EXCLUDE PATTERN *.in EXCLUDE)

# The Arrow of tools/fetch_arrow.sh lies in the checkout, which the installed trainers must outlive.
if(RETAPE_BUILD_EXAMPLES AND TARGET retape::parquet AND RETAPE_FETCHED_ARROW)
  install(DIRECTORY "${RETAPE_FETCHED_ARROW}/" DESTINATION "${CMAKE_INSTALL_LIBDIR}/retape"
    COMPONENT trainers)
  file(RELATIVE_PATH libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/retape")
  list(APPEND CMAKE_INSTALL_RPATH "$ORIGIN/${libraries}")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  if(NOT RETAPE_BUILD_EXAMPLES)
    set(CPACK_PACKAGE_FILE_NAME retape-${PROJECT_VERSION})
  endif()
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_SOURCE_DIR}/(build|data|runs|\\.git)/")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
