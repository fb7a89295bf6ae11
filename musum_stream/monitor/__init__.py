"""Watching stations: the station list, its supervisor, the live pages and the metrics."""
