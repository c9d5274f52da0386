"""Self-contained HTML pages, and the statistics in a grid's."""
