import subprocess
import sys

WEIRGATE = [sys.executable, "-m", "weirgate"]


def weirgate(*words, **options):
    done = subprocess.run(
        [*WEIRGATE, *map(str, words)], capture_output=True, text=True, timeout=300, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done
