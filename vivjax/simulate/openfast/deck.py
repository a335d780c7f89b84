"""A user's OpenFAST deck: the four files that a case changes, and what they say about the turbine."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vivjax.errors import InputError
from vivjax.records.table import listing, naming
from vivjax.simulate.openfast.inputs import InputFile

AXES = "xyz"
MOST_GAUGES = 9  # ElastoDyn's limit.
CONTROL_MODES = ("PCMode", "VSContrl", "YCMode", "HSSBrMode", "AfCmode", "CCmode")
_BY_LIBRARY = 5  # The value of a control mode that calls the controller library.
_USUAL_FRACTIONS = (0.2, 0.6)  # Of the tower's length. The second bending modes peak near 0.6.


class Sensors(NamedTuple):
    """Triaxial accelerometers on some of ElastoDyn's tower nodes, and one on the tower top."""

    nodes: list[int]
    heights_m: list[float]

    @property
    def outputs(self) -> list[str]:
        """OpenFAST's names for the channels, by height and then by axis."""
        gauges = [f"TwHt{gauge}AL{axis}t" for gauge in range(1, len(self.nodes) + 1) for axis in AXES]
        return gauges + [f"YawBrTA{axis}p" for axis in AXES]

    @property
    def channels(self) -> list[str]:
        """Our names for the same."""
        digits = 0 if len({round(height) for height in self.heights_m}) == len(self.heights_m) else 2
        return [f"{axis}_{height:.{digits}f}m" for height in self.heights_m for axis in AXES]


@dataclass(frozen=True)
class Deck:
    main: InputFile
    elasto: InputFile
    inflow: InputFile
    aero: InputFile
    servo: InputFile | None

    @property
    def blades(self) -> range:
        return range(1, int(self.elasto.number("NumBl")) + 1)

    @property
    def pitches_deg(self) -> np.ndarray:
        return np.array([self.elasto.number(f"BlPitch({blade})") for blade in self.blades])

    @property
    def hub_height_m(self) -> float:
        number = self.elasto.number
        return float(
            number("TowerHt") + number("Twr2Shft") + number("OverHang") * np.sin(np.radians(number("ShftTilt")))
        )

    def sensors(self, heights_m: Sequence[float] | None) -> Sensors:
        """On the nodes nearest to `heights_m`, or else on the deck's own gauges."""
        base, top, count = (self.elasto.number(key) for key in ("TowerBsHt", "TowerHt", "TwrNodes"))
        places = np.append(base + (np.arange(count) + 0.5) / count * (top - base), top)
        gauges = int(self.elasto.number("NTwGages"))
        if heights_m is None and gauges:
            words = self.elasto.words("TwrGagNd")[:gauges]
            if not all(word.isdigit() and 1 <= int(word) <= count for word in words):
                raise InputError(f"{self.elasto.path}: TwrGagNd is not within 1 to {count:g}. Correct it.")
            nodes = sorted({int(word) for word in words})
        else:
            heights_m = heights_m or [base + fraction * (top - base) for fraction in _USUAL_FRACTIONS]
            nodes = sorted({int(np.abs(places - height).argmin()) + 1 for height in heights_m} - {len(places)})
            if len(nodes) > MOST_GAUGES or not all(base <= height <= top for height in heights_m):
                raise InputError(
                    f"{self.elasto.path}: the tower cannot carry these sensors. "
                    f"Give --heights from {base:g} to {top:g} m, at most {MOST_GAUGES} of them below the top."
                )
        return Sensors(nodes, [round(float(height), 2) for height in (*(places[node - 1] for node in nodes), top)])

    def controller(self, given: Path | None) -> Path | None:
        """The controller library: the one given, the deck's, or the rosco package's where the deck is set for ROSCO."""
        servo = self.servo
        if servo is None or all(servo.number(mode) != _BY_LIBRARY for mode in CONTROL_MODES if mode in servo):
            if given is not None:
                raise InputError(f"{self.main.path}: this deck calls no controller library. Leave out --controller.")
            return None
        library = given or servo.file("DLL_FileName")
        if given is None and not library.is_file():
            library = _rosco_library(servo.file("DLL_InFile")) or library
        if not library.is_file():
            raise InputError(
                f"{library}: the controller library is missing. Give it with --controller, or run with --fixed-speed. "
                "For a deck set up for ROSCO, install the matching release: pip install --no-deps rosco==VERSION"
            )
        return library.resolve()  # Through a symbolic link it would not find the Fortran runtime beside it.


def load_deck(path: Path) -> Deck:
    """Read a `.fst` file, or the only one in a folder, and the module files that it names."""
    if path.is_dir():
        found = sorted(path.glob("*.fst"))
        if len(found) != 1:
            held = f"several .fst files ({listing([each.name for each in found])})" if found else "no .fst file"
            raise InputError(f"{path}: this folder holds {held}. Name the deck's main file.")
        path = found[0]
    main = InputFile.read(path.absolute())
    for switch, allowed, module in (
        ("CompElast", (1, 2), "ElastoDyn"),
        ("CompInflow", (1,), "InflowWind"),
        ("CompAero", (2,), "AeroDyn"),
    ):
        if main.number(switch) not in allowed:
            raise InputError(
                f"{path}: {switch} is {main.number(switch):g}, but the cases need {module}. Set it to {allowed[0]}."
            )
    elasto, inflow, aero = (InputFile.read(main.file(key)).movable() for key in ("EDFile", "InflowFile", "AeroFile"))
    servo = InputFile.read(main.file("ServoFile")).movable() if main.number("CompServo") else None
    return Deck(main.movable(), elasto, inflow, aero, servo)


def fingerprint(files: Iterable[Path], unread: Iterable[Path] = ()) -> str:
    """A hash of the content of the files and of all that they name in turn, but for the `unread`."""
    digest, waiting, seen = hashlib.sha256(), list(files), {path.resolve() for path in unread}
    while waiting:
        path = waiting.pop()
        if path.resolve() not in seen:
            seen.add(path.resolve())
            with naming(str(path)):
                content = path.read_bytes()
            digest.update(hashlib.sha256(content).digest())
            if b"\0" not in content:
                waiting += InputFile.read(path).named_files()
    return digest.hexdigest()


def _rosco_library(parameters: Path) -> Path | None:
    """Found without importing the package, which needs much that the library does not."""
    package = find_spec("rosco")
    if package is None or not parameters.is_file() or b"ROSCO" not in parameters.read_bytes():
        return None
    folders = package.submodule_search_locations or []
    return next((library for folder in folders for library in sorted(Path(folder, "lib").glob("libdiscon.*"))), None)
