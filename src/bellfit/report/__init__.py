"""HTML pages and plots, made from plain summaries."""
