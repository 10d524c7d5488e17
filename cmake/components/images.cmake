retape_find_component(text)  # captions and annotations are text files
find_package(Vips 8.13 QUIET)
find_package(LibArchive 3.4 QUIET)
find_package(pugixml 1.11 QUIET)
if(TARGET retape::text AND Vips_FOUND AND LibArchive_FOUND AND pugixml_FOUND)
  retape_add_target(images retape::text Vips::Vips LibArchive::LibArchive pugixml::pugixml)
  target_compile_definitions(retape_images INTERFACE RETAPE_USE_IMAGES)
  retape_add_bodies(images images data/coco.ipp data/image.ipp data/voc.ipp data/web_dataset.ipp)
else()
  set(retape_images_NEEDS
    "zlib, nlohmann-json 3, ICU 72, libvips 8.13 with pkg-config, libarchive 3.4 and pugixml 1.11")
endif()
