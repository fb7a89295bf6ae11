import numpy as np
import pytest
import soundfile
from signals import music


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """The label file of twelve tracks: two genres that differ in hiss, by six artists."""
    folder = tmp_path_factory.mktemp("labelled")
    rows = ["path,genre,artist,power"]
    for number in range(12):
        genre, gain = ["clean", "noisy"][number % 2], 1.3**number / 10
        y = music(8, seed=number)
        y += 0.05 * (genre == "noisy") * np.random.default_rng(number).standard_normal(len(y))
        soundfile.write(folder / f"{number}.wav", gain * y, 22050, "FLOAT")
        rows.append(f"{number}.wav,{genre},artist {number // 2},{number % 2 + number / 50:.2f}")
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    return folder / "labels.csv"
