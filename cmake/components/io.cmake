find_package(ZLIB QUIET)
find_package(nlohmann_json 3 QUIET)
find_package(Threads QUIET)
if(ZLIB_FOUND AND nlohmann_json_FOUND AND Threads_FOUND)
  retape_add_target(io retape::retape nlohmann_json::nlohmann_json ZLIB::ZLIB Threads::Threads)
  retape_add_bodies(io io io/*.ipp models/pretrained.ipp
    data/idx.ipp data/image_processor_config.ipp data/json.ipp data/loader.ipp
    EXCEPT "/io/hub\\.ipp$")
else()
  set(retape_io_NEEDS "zlib and nlohmann-json 3")
endif()
