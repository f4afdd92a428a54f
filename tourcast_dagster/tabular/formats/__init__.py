"""File formats, read into grids of cells."""
