"""From OpenFAST's linearisation files to a table of named modes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from vivjax.records.formats.openfast import from_extra
from vivjax.simulate.openfast.deck import Sensors
from vivjax.simulate.openfast.mbc import Modes, Snapshot, modes_of, whirl

TOWER_MODES = ("FA1", "SS1", "FA2", "SS2")
LOWEST_HZ = 0.1  # Below lie the free rotor's drift and a platform's motion.
MOST_DAMPING = 0.2  # A mode with more makes no peak.
_NAMES = {
    "DOF_TFA1": "FA1",
    "DOF_TSS1": "SS1",
    "DOF_TFA2": "FA2",
    "DOF_TSS2": "SS2",
    r"DOF_BF\(\d,(\d)\)": r"flap\1",
    r"DOF_BE\(\d,(\d)\)": r"edge\1",
    "DOF_DrTr|DOF_GeAz": "drivetrain",
    "DOF_Yaw": "yaw",
    "DOF_(Sg|Sw|Hv|R|P|Y)\\b": "platform",
}


def read_modes(paths: Sequence[Path], sensors: Sensors) -> tuple[pd.DataFrame, float]:
    """The modes of one operating point, and the mean rotor speed in rpm at which it was linearised."""
    files = [from_extra("openfast_io.FAST_linearization_reader").FASTLinearizationFile(str(path)) for path in paths]
    states = files[0]["x_info"]["Description"]
    outputs = [description.split()[1].rstrip(",") for description in files[0]["y_info"]["Description"]]
    horizontal = [index for index, channel in enumerate(sensors.channels) if not channel.startswith("z")]
    rows = [outputs.index(sensors.outputs[index]) for index in horizontal]
    snapshots = [
        Snapshot(float(file["Azimuth"]), float(file["RotSpeed"]), file["A"], file["C"][rows]) for file in files
    ]
    triplets = blade_triplets(states)
    table = mode_table(modes_of(snapshots, triplets), states, triplets, [sensors.channels[i] for i in horizontal])
    return table, float(np.mean([snapshot.speed_rad_s for snapshot in snapshots])) * 30 / np.pi


def blade_triplets(states: Sequence[str]) -> list[list[int]]:
    """The states whose descriptions differ only in the number of the blade, in the blades' order."""
    groups: dict[str, dict[int, int]] = {}
    for index, description in enumerate(states):
        if blade := re.search(r"blade (\d)", description, re.IGNORECASE):
            rest = re.sub(r"(blade |DOF_B[FE]\()\d", r"\1", description, flags=re.IGNORECASE)
            groups.setdefault(rest, {})[int(blade[1])] = index
    return [[group[blade] for blade in (1, 2, 3)] for group in groups.values()]


def mode_table(
    modes: Modes, states: Sequence[str], triplets: Sequence[Sequence[int]], channels: Sequence[str]
) -> pd.DataFrame:
    """Each tower degree of freedom names one mode, by participation. The other lightly damped modes are `other`."""
    names = [_name(description) for description in states]
    shares = pd.DataFrame(modes.participation.T).groupby(np.array(names)).sum().T
    tower = [name for name in TOWER_MODES if name in shares]
    indices, columns = linear_sum_assignment(shares[tower].to_numpy(), maximize=True)
    labels = {index: tower[column] for index, column in zip(indices, columns, strict=True)}
    rows = []
    for index, (frequency_hz, damping_ratio) in enumerate(zip(modes.frequency_hz, modes.damping_ratio, strict=True)):
        row: dict[str, Any] = {"frequency_hz": frequency_hz, "damping_ratio": damping_ratio}
        if name := labels.get(index):
            shape = modes.shapes[index] / modes.shapes[index, np.abs(modes.shapes[index]).argmax()]
            for part, values in (("re", shape.real), ("im", shape.imag)):
                row |= {f"shape_{part}_{channel}": value for channel, value in zip(channels, values, strict=True)}
            rows.append({"group": name, "name": name, **row, "participation": shares[name][index]})
        elif frequency_hz >= LOWEST_HZ and damping_ratio < MOST_DAMPING:
            name = shares.drop(columns=tower).iloc[index].idxmax()
            motion = next((f"_{whirl(modes, index, each)}" for each in triplets if names[each[0]] == name), "")
            rows.append({"group": "other", "name": name + motion, **row, "participation": shares[name][index]})
    return pd.DataFrame(rows)


def _name(description: str) -> str:
    """A short name that a state shares with its rate and its like on other blades; at worst, that of its module."""
    for pattern, name in _NAMES.items():
        if match := re.search(pattern, description):
            return match.expand(name)
    return description.split()[0]
