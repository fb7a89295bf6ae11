"""The report on an archive: a web page and a CSV table."""
