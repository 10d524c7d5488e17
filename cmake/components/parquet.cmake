option(RETAPE_USE_PARQUET "Read Parquet tables, if Apache Arrow is found" ON)
if(NOT RETAPE_USE_PARQUET)
  set(retape_parquet_NEEDS "RETAPE_USE_PARQUET=ON")
  return()
endif()

retape_find_component(text)
# Arrow's package accepts a request only for its own major version, so none is named here.
# tools/fetch_arrow.sh fills the folder in HINTS.
find_package(Parquet QUIET CONFIG HINTS "${CMAKE_CURRENT_LIST_DIR}/../../build/deps/arrow")
if(TARGET retape::text AND Parquet_FOUND AND Parquet_VERSION VERSION_GREATER_EQUAL 23)
  if(TARGET Parquet::parquet_shared)
    retape_add_target(parquet retape::text Parquet::parquet_shared)
  else()
    retape_add_target(parquet retape::text Parquet::parquet_static)
  endif()
  target_compile_definitions(retape_parquet INTERFACE RETAPE_USE_PARQUET)
  retape_add_bodies(parquet parquet data/table/parquet.ipp)
else()
  set(retape_parquet_NEEDS
    "zlib, nlohmann-json 3, ICU 72 and Apache Arrow 23 with Parquet (see tools/fetch_arrow.sh)")
endif()
