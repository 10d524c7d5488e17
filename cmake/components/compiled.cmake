# Every route defines retape::compiled together with retape::retape.
retape_find_component(retape)
