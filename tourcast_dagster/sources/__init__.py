"""Sources: downloading publishers' files, and parsing those and users' files into observations."""
