"""The peers' own Python, so that nothing they need is installed beside telefill."""

import subprocess
import sys
import venv
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def peers_python(args):
    """The one that --peers-python names, or else one under --out, which is made at first use."""
    if args.peers_python:
        if not args.peers_python.is_file():
            raise SystemExit(f"--peers-python: {args.peers_python} does not exist")
        return args.peers_python
    folder = args.out / "peers-venv"
    python, installed = folder / "bin" / "python", folder / REQUIREMENTS.name
    if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
        print(f"Installing the peers in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        if subprocess.run([python, "-m", "pip", "install", "-qr", REQUIREMENTS], check=False).returncode:
            raise SystemExit(f"{REQUIREMENTS} could not be installed; --peers-python takes your own")
        installed.write_text(REQUIREMENTS.read_text())
    return python
