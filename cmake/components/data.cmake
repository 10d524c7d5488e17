retape_find_component(io)
find_package(ICU 72 QUIET COMPONENTS uc i18n)
find_package(Threads QUIET)
find_package(Vips 8.13 QUIET)
find_package(LibArchive 3.4 QUIET)
find_package(pugixml 1.11 QUIET)
if(TARGET retape::io AND ICU_FOUND AND Threads_FOUND AND Vips_FOUND AND LibArchive_FOUND
    AND pugixml_FOUND)
  retape_add_target(data
    retape::io ICU::uc ICU::i18n Threads::Threads Vips::Vips LibArchive::LibArchive pugixml::pugixml)
else()
  set(retape_data_NEEDS
    "zlib, nlohmann-json 3, ICU 72, libvips 8.13 with pkg-config, libarchive 3.4 and pugixml 1.11")
endif()
