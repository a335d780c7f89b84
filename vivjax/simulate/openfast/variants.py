"""The changes that turn the user's deck into each kind of run. Each function takes a deck and returns another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from vivjax.simulate.openfast.deck import CONTROL_MODES, Deck, Sensors
from vivjax.simulate.openfast.inputs import InputFile, Value

WIND_FILE = "wind.bts"
FEATHERED_DEG = 90.0
_NEVER_S = 1e6
_TINY = 1e-9


def instrumented(deck: Deck, sensors: Sensors) -> Deck:
    """Write the sensors and the operating state at every step, without 16-bit rounding, and nothing bulky."""
    gauges: dict[str, Value] = {"NTwGages": len(sensors.nodes), "TwrGagNd": sensors.nodes or [1]}
    elasto = deck.elasto.with_outputs([*sensors.outputs, "RotSpeed", "BldPitch1", "RotTorq"])
    hub: dict[str, Value] = {"NWindVel": 1, "WindVxiList": 0, "WindVyiList": 0, "WindVziList": deck.hub_height_m}
    return _changed(
        replace(deck, elasto=elasto, inflow=deck.inflow.with_outputs(["Wind1VelX"])),
        main={"DT_Out": "default", "TStart": 0, "OutFileFmt": 4, "Linearize": False, "WrVTK": 0, "ChkptTime": _NEVER_S},
        elasto=gauges,
        inflow=hub,
    )


def turbulent(deck: Deck, duration_s: float) -> Deck:
    return _changed(deck, main={"TMax": duration_s}, inflow={"WindType": 3, "FileName_BTS": WIND_FILE})


def steady(deck: Deck, wind_m_s: float, height_m: float, shear_exponent: float, duration_s: float) -> Deck:
    wind = {"WindType": 1, "HWindSpeed": wind_m_s, "RefHt": height_m, "PLExp": shear_exponent}
    return _changed(deck, main={"TMax": duration_s}, inflow=wind)


def started_at(deck: Deck, rpm: float, pitch_deg: float) -> Deck:
    """The blades keep their differences in pitch, which are an imbalance that the user asked for."""
    pitches = deck.pitches_deg - deck.pitches_deg.mean() + pitch_deg
    values = {f"BlPitch({blade})": pitch for blade, pitch in zip(deck.blades, pitches, strict=True)}
    return _changed(deck, elasto={"RotSpeed": rpm, **values})


def controlled(deck: Deck, library: Path | None) -> Deck:
    return deck if library is None else _changed(deck, servo={"DLL_FileName": library})


def constant_torque(deck: Deck, torque_n_m: float) -> Deck:
    """Switch all control off. ServoDyn stays, as it also holds the yaw spring and any tuned dampers."""
    if deck.servo is None:
        return deck
    manoeuvres = [*(f"TPitManS({blade})" for blade in deck.blades), "TYawManS", "TimGenOf"]
    # With a rated speed of next to nothing, the simple torque law gives its rated torque at every speed.
    law = {"VSContrl": 1, "VS_RtTq": max(torque_n_m, _TINY), "VS_RtGnSp": _TINY, "VS_Rgn2K": _TINY, "VS_SlPc": _TINY}
    return _changed(
        replace(deck, servo=deck.servo.with_present(dict.fromkeys(CONTROL_MODES, 0))),
        servo={**law, **dict.fromkeys(manoeuvres, _NEVER_S), "GenTiStr": True, "GenTiStp": True, "TimGenOn": 0},
    )


def fixed_speed(deck: Deck) -> Deck:
    return _changed(constant_torque(deck, 0.0), elasto={"GenDOF": False})


def standstill(deck: Deck) -> Deck:
    """Locked and feathered, with blade 1 up. Induction and dynamic stall models do not hold for a parked rotor."""
    at_rest = dict.fromkeys(("OoPDefl", "IPDefl", "TTDspFA", "TTDspSS"), 0.0)
    return _changed(
        fixed_speed(started_at(deck, 0.0, FEATHERED_DEG)),
        elasto={**at_rest, "Azimuth": deck.elasto.number("AzimB1Up")},
        aero={"Wake_Mod": 0, "DBEMT_Mod": 0, "UA_Mod": 0, "TwrPotent": 0},
    )


def linearisable(deck: Deck) -> Deck:
    """Three copies of the last blade, as MBC3 needs a balanced rotor, and quasi-steady aerodynamics."""
    last, others = deck.blades[-1], deck.blades[:-1]
    elasto: dict[str, Value] = {
        f"{key}({blade})": deck.elasto.number(f"{key}({last})")
        for key in ("BlPitch", "PreCone", "TipMass")
        for blade in others
    }
    elasto |= {f"BldFile({blade})": deck.elasto.file(f"BldFile({last})") for blade in others}
    aero: dict[str, Value] = {f"ADBlFile({blade})": deck.aero.file(f"ADBlFile({last})") for blade in others}
    aero |= {"Wake_Mod": min(int(deck.aero.number("Wake_Mod")), 1), "DBEMT_Mod": 0, "UA_Mod": 0}
    return _changed(deck, elasto=elasto, aero=aero)


def linearised_at(deck: Deck, times_s: Sequence[float]) -> Deck:
    main: dict[str, Value] = {"Linearize": True, "CalcSteady": False, "NLinTimes": len(times_s), "LinTimes": times_s}
    main |= {"LinInputs": 0, "LinOutputs": 1, "LinOutJac": False, "LinOutMod": False}
    # The usual format would leave four digits in the matrices.
    return _changed(deck, main={**main, "OutFmt": "ES17.9E3", "TMax": times_s[-1] + 2 * deck.main.number("DT")})


def write(deck: Deck, path: Path) -> None:
    """Write the main file, and its module files beside it. All other files are read where the user keeps them."""
    modules = {"EDFile": deck.elasto, "InflowFile": deck.inflow, "AeroFile": deck.aero, "ServoFile": deck.servo}
    names = {}
    for key, module in modules.items():
        if module is not None:
            names[key] = f"{path.stem}_{key}.dat"
            module.write(path.with_name(names[key]))
    deck.main.with_values(names).write(path)


def _changed(deck: Deck, **changes: Mapping[str, Value]) -> Deck:
    files: dict[str, InputFile] = {name: getattr(deck, name).with_values(values) for name, values in changes.items()}
    return replace(deck, **files)
