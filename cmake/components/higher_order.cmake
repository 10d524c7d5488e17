# Every route defines retape::higher_order together with retape::retape.
retape_find_component(retape)
