# retape::data is retape::text and retape::images together.
retape_find_component(images)
if(TARGET retape::images)
  retape_add_target(data retape::text retape::images)
else()
  set(retape_data_NEEDS "${retape_images_NEEDS}")
endif()
