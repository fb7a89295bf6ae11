"""`--serve`: a live page, summaries on request, and metrics."""
