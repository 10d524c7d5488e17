add_executable(vit_step vit_step.cpp)
target_link_libraries(vit_step PRIVATE retape::retape retape_build_flags)
