"""All that a source gives, sorted for tests to look at."""

import io

import numpy as np

from musum_stream.sources import Block, Gap, Notice, Part, open_source


class Decoded:
    """Takes what `open_source` does, or the bytes of a file."""

    def __init__(self, source, channel=None, **options):
        source = io.BytesIO(source) if isinstance(source, bytes) else source
        self.source = open_source(source, **options)
        self.items = list(self.source.mono_blocks(channel))
        self.blocks, self.gaps, self.notices, self.parts = (
            [item for item in self.items if isinstance(item, kind)]
            for kind in (Block, Gap, Notice, Part)
        )
        self.seconds = sum(block.seconds for block in self.blocks)
        self.missed = sum(gap.seconds or 0 for gap in self.gaps)
        self.y = np.concatenate([np.empty(0, np.float32), *(it.samples for it in self.blocks)])
