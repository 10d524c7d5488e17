// With retape::compiled, the code that the trainers share is compiled once, here.
#include "classes.ipp"
#include "program.ipp"
#include "recipe.ipp"
#include "unicode.ipp"
