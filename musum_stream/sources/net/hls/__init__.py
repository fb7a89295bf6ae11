"""HTTP Live Streaming. FFmpeg skips a missing segment without a word, so we fetch them."""
