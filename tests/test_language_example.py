"""examples/detect_language.py, with the real Whisper."""

import os
import runpy
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from paths import EXAMPLES
from signals import music

EXAMPLE = EXAMPLES / "detect_language.py"
SPANISH = (
    "Buenos días a todos, y bienvenidos a nuestro programa. Hoy vamos a hablar de los pájaros que "
    "viven en el bosque. Por la mañana cantan mucho, pero por la tarde están callados. "
    "Nuestra invitada los estudia desde hace veinte años, y nos va a explicar por qué. "
)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")
def test_the_language_is_found_although_the_first_30_s_are_music(folder, monkeypatch, capsys):
    subprocess.run(["espeak-ng", "-v", "es", "-w", "speech.wav", SPANISH * 4], check=True)
    speech, sr = soundfile.read("speech.wav")
    soundfile.write("show.wav", np.append(music(31, sr), speech), sr)
    monkeypatch.setattr("sys.argv", [str(EXAMPLE), "show.wav"])
    try:
        example = runpy.run_path(str(EXAMPLE), run_name="__main__")
    except (ImportError, OSError) as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"Whisper cannot be loaded: {error}")
    assert capsys.readouterr().out == "es\n"
    assert example["language_of"](music(30, 16000)) != "es"
