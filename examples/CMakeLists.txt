find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(ZLIB REQUIRED)

# Each source file here is a program, and a target, of its own name.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE retape::retape retape_build_flags)
  if(name MATCHES "^train_")
    target_link_libraries(${name} PRIVATE retape::data CLI11::CLI11 nlohmann_json::nlohmann_json)
  endif()
endforeach()
