// Hugging Face folders, in and out. Needs the CMake target retape::io.
#pragma once

#include "retape/io/pretrained/blip2_fields.hpp"
#include "retape/io/pretrained/clip_fields.hpp"
#include "retape/io/pretrained/config.hpp"
#include "retape/io/pretrained/load_pretrained.hpp"
#include "retape/io/pretrained/save_pretrained.hpp"
#include "retape/io/pretrained/vitdet_fields.hpp"
#include "retape/io/pretrained/weight_files.hpp"
