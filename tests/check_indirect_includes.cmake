# The part of check_layering.cmake that follows includes through other headers.

# Fails if any of the headers in ARGN leads to an include that matches FORBIDDEN. MODE is compiled,
# which leaves out the .ipp files as RETAPE_COMPILED does, or header_only.
function(forbid_indirectly mode forbidden)
  set(pending ${ARGN})
  set(seen ${ARGN})
  while(pending)
    list(POP_FRONT pending header)
    file(STRINGS "${ROOT}/${header}" includes REGEX "^#include")
    list(TRANSFORM includes REPLACE "^#include .([^>\"]+).*" "\\1")
    if(mode STREQUAL "compiled")
      list(FILTER includes EXCLUDE REGEX "\\.ipp$")
    endif()
    foreach(include IN LISTS includes)
      if(include MATCHES "^(${forbidden})")
        message(SEND_ERROR "${header}: in ${mode} mode, ${include} must not be reached from ${ARGN}")
      elseif(include MATCHES "^retape/(.+)" AND NOT CMAKE_MATCH_1 IN_LIST seen)
        list(APPEND seen "${CMAKE_MATCH_1}")
        list(APPEND pending "${CMAKE_MATCH_1}")
      endif()
    endforeach()
  endwhile()
endfunction()

set(of_images "vips/|archive|pugixml")
set(of_hub "curl/|openssl/")
set(of_components "${of_images}|${of_hub}|arrow/|parquet/|unicode/|mpi\\.h")

# Each header needs only the libraries of its own CMake component.
forbid_indirectly(header_only "${of_components}|zlib|nlohmann"
  retape.hpp data/box_ap.hpp data/brace_pattern.hpp data/image_folder.hpp data/image_processor.hpp
  data/masking.hpp data/padding.hpp data/sample_random.hpp)
forbid_indirectly(header_only "${of_components}"
  data/idx.hpp data/image_processor_config.hpp data/json.hpp data/loader.hpp io/hub_name.hpp)
forbid_indirectly(header_only "${of_images}|${of_hub}|mpi\\.h"
  data/table.hpp data/text_file.hpp data/tokenizer.hpp data/tokenizer_files.hpp)

# With retape::compiled, a program parses neither those libraries nor the internals that use them.
file(GLOB public RELATIVE "${ROOT}" "${ROOT}/data/*.hpp" "${ROOT}/dist/*.hpp")
forbid_indirectly(compiled
  "${of_components}|zlib|retape/data/tokenizer/|retape/dist/(mpi/|reducer/(reducer|buckets|replicas))"
  retape.hpp mpi.hpp io/hub.hpp ${public})
forbid_indirectly(compiled "zlib|nlohmann/json\\.hpp"
  io/chrome_trace.hpp io/memory_chart.hpp io/pretrained.hpp io/safetensors.hpp io/tensorboard.hpp)

# The loader and the exporter know no model family.
file(GLOB generic RELATIVE "${ROOT}" "${ROOT}/io/pretrained/*")
forbid_indirectly(header_only "retape/models" ${generic})

# The loop knows no model family, and only its command line needs CLI11.
forbid_indirectly(header_only "${of_components}|CLI/|retape/models/|retape/io/pretrained" train/fit.hpp)
forbid_indirectly(compiled "CLI/|nlohmann/json\\.hpp|zlib|retape/train/(loop|output)/" cli.hpp)
