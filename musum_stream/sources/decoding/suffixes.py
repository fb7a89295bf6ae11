"""What a file's suffix says. Every format that has a header is detected by its content instead."""

from musum_stream.sources.decoding.raw import RawFormat

# FFmpeg can detect these codecs only by their suffix.
HEADERLESS_CODECS = frozenset(
    ".722 .aptx .aptxhd .dfpwm .g722 .g723_1 .g728 .g729 .gsm .msbc .rco .sbc .tco".split()  # noqa: SIM905
)

# FFmpeg can detect these by their content, but that is not believed if it looks like PCM.
AMBIGUOUS_SUFFIXES = frozenset([".adp", ".amr", ".awb", ".cdata", ".dtk"])

# Telephone systems' PCM. FFmpeg would take .ul and .al for 44.1 kHz.
TELEPHONE_PCM = {
    **dict.fromkeys([".ul", ".ulaw", ".ulw", ".mulaw"], RawFormat(8000, 1, "mulaw")),
    **dict.fromkeys([".al", ".alaw", ".alw"], RawFormat(8000, 1, "alaw")),
    **dict.fromkeys([".sln", ".slin"], RawFormat(8000, 1)),
    **{f".sln{khz}": RawFormat(1000 * khz, 1) for khz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": RawFormat(44100, 1),
}

# The files that count as audio when a folder is listed.
AUDIO_SUFFIXES = frozenset(
    f".{suffix}"
    for line in [
        "3g2 3gp aac ac3 adts aif aifc aiff alac amr ape asf au avi awb bwf caf dff dsf dts eac3",
        "ec3 flac flv m2a m2ts m4a m4b m4r m4v mka mkv mlp mov mp1 mp2 mp3 mp4 mpa mpc mpeg",
        "mpg mpga mts mxf oga ogg ogv oma opus ra rf64 rm shn snd sph spx tak thd ts tta voc w64",
        "wav wave weba webm wma wmv wv",
    ]
    for suffix in line.split()
).union(HEADERLESS_CODECS, TELEPHONE_PCM)
