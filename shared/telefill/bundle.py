"""The model file: a zip of a manifest, an ONNX graph and their checksums."""

import hashlib
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from telefill.channels import Channel
from telefill.config import MAX_RATE_HZ, MIN_RATE_HZ
from telefill.errors import TelefillError
from telefill.files import replacing

BUNDLE_VERSION = 1
MAX_MEMBER_BYTES = 256 * 2**20
_MANIFEST, _GRAPH, _CHECKSUMS = "manifest.json", "model.onnx", "SHA256SUMS"

Method = Literal["hold", "linear", "pchip", "model"]
Use = Literal["training", "validation"]


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    """What validation found for one channel, and so how the channel is filled."""

    method: Method
    std_scale: Annotated[float, msgspec.Meta(ge=0)] = 1.0
    errors: dict[Method, float] = msgspec.field(default_factory=dict)  # mean absolute, by method
    coverage: float | None = None  # the share of true values within 1.645 std
    cells: int = 0


class Validation(msgspec.Struct, frozen=True, kw_only=True):
    bridged: Outcome  # with a sample on each side
    live: Outcome  # with none ahead


class Fingerprint(msgspec.Struct, frozen=True, kw_only=True):
    """Enough to recognise a flight that went into the model, and too little to restore any of it."""

    use: Use
    rows: Annotated[int, msgspec.Meta(ge=1)]
    hashes: bytes


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    version: int = BUNDLE_VERSION
    architecture: str
    rate_hz: Annotated[float, msgspec.Meta(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)]
    channels: dict[str, Channel]
    step_s: Annotated[float, msgspec.Meta(gt=0)]  # the usual interval of the training logs
    context_steps: Annotated[list[float], msgspec.Meta(max_length=1024)]
    validation: dict[str, Validation]
    training: dict[str, str | float] = msgspec.field(default_factory=dict)
    # Unset is left out of the JSON, so that a bundle without them keeps its checksum.
    fingerprints: list[Fingerprint] | msgspec.UnsetType = msgspec.UNSET


class _Versioned(msgspec.Struct):
    version: int


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graph: bytes

    @property
    def checksum(self) -> str:
        """A short name for exactly this model."""
        return hashlib.sha256(msgspec.json.encode(self.manifest) + self.graph).hexdigest()[:12]

    def save(self, path: Path) -> None:
        members = {_MANIFEST: msgspec.json.format(msgspec.json.encode(self.manifest)), _GRAPH: self.graph}
        with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, content in (members | {_CHECKSUMS: _checksums(members)}).items():
                # A bare ZipInfo has a fixed date, so that equal models are equal files.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def load_bundle(path: str | Path) -> Bundle:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _read(archive, _MANIFEST)
            version = msgspec.json.decode(manifest, type=_Versioned).version
            if version != BUNDLE_VERSION:
                raise TelefillError(
                    f"{path} is a version {version} model and this telefill reads version "
                    f"{BUNDLE_VERSION}; upgrade telefill"
                )
            graph = _read(archive, _GRAPH)
            if _read(archive, _CHECKSUMS) != _checksums({_MANIFEST: manifest, _GRAPH: graph}):
                raise ValueError("its checksum does not match")
        return Bundle(msgspec.json.decode(manifest, type=Manifest), graph)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise TelefillError(f"cannot read model {path}: {error.strerror}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        LookupError,
        RuntimeError,
        ValueError,
    ) as error:
        raise TelefillError(
            f"{path} is damaged or not a telefill model ({error}); copy it again or run `telefill train`"
        ) from error


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > MAX_MEMBER_BYTES:
        raise ValueError(f"{name} is over the limit of {MAX_MEMBER_BYTES >> 20} MB")
    return archive.read(name)


def _checksums(members: dict[str, bytes]) -> bytes:
    return "".join(
        f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in members.items()
    ).encode()
