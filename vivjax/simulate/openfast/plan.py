"""What to simulate: the checked settings, the deck made ready, and the list of cases."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vivjax.errors import InputError
from vivjax.simulate.openfast import variants, wind
from vivjax.simulate.openfast.deck import Deck, Sensors, fingerprint
from vivjax.simulate.openfast.inputs import InputFile
from vivjax.simulate.openfast.programs import Programs


@dataclass(frozen=True)
class Settings:
    """All that decides the results, apart from the deck and the programs."""

    wind_m_s: Sequence[float] = (6.0, 9.0, 14.0)
    seeds: int = 1  # Wind fields for each speed.
    seed: int = 0
    duration_s: float = 600.0
    transient_s: float = 60.0
    fs: float = 20.0  # Of the records. The pairs have half of it.
    heights_m: Sequence[float] | None = None
    noise_m_s2: float = 0.0005
    rpm: Sequence[float] | None = None  # At the start, or throughout at fixed speed. One value, or one for each wind.
    pitch_deg: Sequence[float] | None = None
    fixed_speed: bool = False
    pairs: bool = True
    references: bool = True
    azimuths: int = 6

    def __post_init__(self) -> None:
        for name in ("wind_m_s", "heights_m", "rpm", "pitch_deg"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, [float(value) for value in np.ravel(getattr(self, name))])
        for option, values, least in (
            ("--wind", self.wind_m_s, 0.1),
            ("--duration", [self.duration_s], 1),
            ("--transient", [self.transient_s], 0),
            ("--fs", [self.fs], 2),
            ("--noise", [self.noise_m_s2], 0),
            ("--rpm", self.rpm or [], 0.1),
            ("--pitch", self.pitch_deg or [], -90),
        ):
            for value in values:
                if not least <= value < math.inf:
                    raise InputError(f"{option} is {value:g}. Give a number of {least:g} or more.")
        for option, count, least in (
            ("--seeds", self.seeds, 1),
            ("--seed", self.seed, 0),
            ("--azimuths", self.azimuths, 1),
        ):
            if not isinstance(count, int) or count < least:
                raise InputError(f"{option} is {count}. Give a whole number of {least} or more.")
        if not 0 < len(set(map(wind_name, self.wind_m_s))) == len(self.wind_m_s):
            raise InputError("--wind is empty or repeats a speed. Give each speed once, and use --seeds for repeats.")
        for option, each in (("--rpm", self.rpm), ("--pitch", self.pitch_deg)):
            if each is not None and len(each) not in (1, len(self.wind_m_s)):
                raise InputError(f"{option} has {len(each)} values. Give one, or one for each speed of --wind.")

    @property
    def highest_hz(self) -> float:
        """The top of the band that both records and pairs hold unfiltered."""
        return self.fs / 5


class Case(NamedTuple):
    """One wind field, and where the rotor starts in it."""

    name: str
    pair_name: str
    wind_m_s: float
    seed: int
    rpm: float
    pitch_deg: float


@dataclass(frozen=True)
class Plan:
    settings: Settings
    deck: Deck  # With the sensors in it.
    turbsim: InputFile
    sensors: Sensors
    controller: Path | None
    programs: Programs
    cases: Sequence[Case]

    @property
    def fixed_speed(self) -> bool:
        return self.settings.fixed_speed or self.deck.servo is None

    def identity(self) -> dict[str, Any]:
        """What must stay the same for cases to belong together. Files count by content, so they may move."""
        return {
            **asdict(self.settings),
            "deck": fingerprint([self.deck.main.path], unread=self.deck.inflow.named_files()),
            "turbsim_input": None if self.turbsim.path == self.deck.main.path else fingerprint([self.turbsim.path]),
            "controller": self.controller and fingerprint([self.controller]),
            "openfast": self.programs.release,
        }


def wind_name(wind_m_s: float) -> str:
    return f"wind{wind_m_s:05.2f}".rstrip("0").rstrip(".")


def make_plan(
    deck: Deck, settings: Settings, programs: Programs, controller: Path | None, turbsim_input: Path | None
) -> Plan:
    """Refuse now whatever can be known to fail, before minutes of simulation."""
    if settings.fixed_speed and controller is not None:
        raise InputError(f"{controller}: a run at fixed speed has no controller. Drop --controller or --fixed-speed.")
    if deck.main.number("DT") * settings.fs > 1 + 1e-6:
        raise InputError(f"{deck.main.path}: its step DT is too long for {settings.fs:g} Hz. Lower DT or --fs.")
    if settings.references and (len(deck.blades) != 3 or deck.main.number("CompElast") != 1):
        raise InputError(f"{deck.main.path}: references need three ElastoDyn blades. Run with --no-references.")
    sensors = deck.sensors(settings.heights_m)
    library = None if settings.fixed_speed else deck.controller(controller)
    turbsim = wind.turbsim_input(deck, turbsim_input)
    plan = Plan(
        settings, variants.instrumented(deck, sensors), turbsim, sensors, library, programs, _cases(deck, settings)
    )
    if plan.fixed_speed and min(case.rpm for case in plan.cases) <= 0:
        raise InputError(f"{deck.elasto.path}: RotSpeed is not positive, so the rotor would not turn. Give --rpm.")
    _rehearse(plan)
    return plan


def _rehearse(plan: Plan) -> None:
    """Make each kind of change once, which raises if the deck lacks a key."""
    wind.for_case(plan.turbsim, 1.0, 0, 1.0)
    deck = variants.turbulent(plan.deck, 1.0)
    if plan.settings.pairs:
        variants.standstill(deck)
    if plan.settings.references:
        deck = variants.steady(deck, 1.0, plan.turbsim.number("RefHt"), wind.shear_exponent(plan.turbsim), 1.0)
        variants.linearised_at(variants.fixed_speed(variants.linearisable(deck)), [1.0])


def _cases(deck: Deck, settings: Settings) -> list[Case]:
    count = len(settings.wind_m_s)
    rpms = np.broadcast_to(settings.rpm or deck.elasto.number("RotSpeed"), count)
    pitches = np.broadcast_to(settings.pitch_deg or deck.pitches_deg.mean(), count)
    cases: list[Case] = []
    for wind_m_s, rpm, pitch_deg in zip(settings.wind_m_s, rpms, pitches, strict=True):
        for number in range(1, settings.seeds + 1):
            state = np.random.SeedSequence([settings.seed, round(100 * wind_m_s), number]).generate_state(1)
            names = f"{wind_name(wind_m_s)}_{number}", f"pair_{len(cases):03d}"
            cases.append(Case(*names, wind_m_s, int(state[0]) >> 1, float(rpm), float(pitch_deg)))
    return cases
