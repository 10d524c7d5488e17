// What the rules for labels need to know of Unicode. A build without ICU has train_vit for IDX
// files alone, whose labels are digits, and there these functions take only ASCII.
#pragma once

#include <optional>
#include <string>

#include "text.hpp"

namespace trainer {

bool is_utf8(const std::string& text);

/// `text` composed (NFC), without the space around it and the invisible characters that editors
/// leave behind. Joiners and variation selectors stay, since they change how a name looks.
std::string composed(const std::string& text);

/// `text` in Unicode's NFKC_Casefold, without the space around it. That form drops letter case,
/// character width and invisible characters.
std::string folded(const std::string& text);

/// Whether each text is one character, and just one of the two is a capital.
bool are_letters_of_other_case(const std::string& first, const std::string& second);

/// The finite number that `text` spells, as `rt::data::parse_number` reads it.
std::optional<double> number_in(const std::string& text);

}  // namespace trainer

#ifndef RETAPE_COMPILED
#include "unicode.ipp"
#endif
