"""From bytes to blocks of samples. FFmpeg decodes, and we account for every second."""
