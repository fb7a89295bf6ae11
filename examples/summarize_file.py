"""Summarize a file in three ways, and keep the default.   python summarize_file.py song.mp3"""

import sys

import musum_stream as ms

for method in "random", "gaussian", "refined":
    summary = ms.summarize(sys.argv[1], duration=5, method=method)
    print(f"{method:>8}: KL {summary.kl:.2f}")

summary.write("song.summary.wav")
print(f"Its first frames are from {summary.times[:3].round(2)} s.")
