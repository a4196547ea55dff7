"""One module per file format. Each reads a file into a `Raster`, exactly as it is stored."""
