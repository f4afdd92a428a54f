"""Detection of headers, time axes and value cells in a grid."""
