#include <retape/train/loop.ipp>
