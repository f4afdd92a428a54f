"""The default forecast of daily and weekly demand."""
