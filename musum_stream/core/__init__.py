"""The mathematics: arrays in, arrays out, with no files, clocks or printing."""
