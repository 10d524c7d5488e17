// Hugging Face folders, in and out. Needs the CMake target retape::io.
#pragma once

#include "retape/io/blip2_fields.hpp"
#include "retape/io/clip_fields.hpp"
#include "retape/io/config.hpp"
#include "retape/io/load_pretrained.hpp"
#include "retape/io/save_pretrained.hpp"
#include "retape/io/vitdet_fields.hpp"
#include "retape/io/weight_files.hpp"
