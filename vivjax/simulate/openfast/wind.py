"""Turbulent wind from TurbSim."""

from pathlib import Path

from vivjax.errors import InputError
from vivjax.records.table import listing
from vivjax.simulate.openfast.deck import Deck
from vivjax.simulate.openfast.inputs import InputFile
from vivjax.simulate.openfast.programs import Programs

# TurbSim goes by line number, so each line that it skips (a lone "-" here) must be there.
_USUAL = """
    -; -; -; False Echo; 1 RandSeed1; RANLUX RandSeed2; False WrBHHTP; False WrFHHTP; False WrADHH; True WrADFF;
    False WrBLFF; True WrADTWR; False WrHAWCFF; False WrFMTFF; False WrACT; 0 ScaleIEC;
    -; -; 21 NumGrid_Z; 21 NumGrid_Y; 0.05 TimeStep; 600 AnalysisTime; "ALL" UsableTime; 0 HubHt; 0 GridHeight;
    0 GridWidth; 0 VFlowAng; 0 HFlowAng;
    -; -; "IECKAI" TurbModel; "unused" UserFile; "1-ED3" IECstandard; "B" IECturbc; "NTM" IEC_WindType; default ETMc;
    "PL" WindProfileType; "unused" ProfileFile; 0 RefHt; 0 URef; default ZJetMax; 0.2 PLExp; default Z0;
    -; -; default Latitude; 0.05 RICH_NO; default UStar; default ZI; default PC_UW; default PC_UV; default PC_VW;
    -; -; default SCMod1; default SCMod2; default SCMod3; default InCDec1; default InCDec2; default InCDec3;
    default CohExp; -; -
"""
_GRID_OVER_RADIUS = 2.2  # Room for the tower and the blades to bend.


def turbsim_input(deck: Deck, given: Path | None) -> InputFile:
    """The file given, or the one in the deck's folder, or else IEC class B turbulence on a grid that fits the rotor."""
    if given is not None:
        return InputFile.read(given.absolute()).movable()
    folder = deck.main.path.parent
    found = [file for file in map(InputFile.read, sorted(folder.glob("*.inp"))) if "RandSeed1" in file]
    if len(found) > 1:
        names = listing([file.path.name for file in found])
        raise InputError(f"{folder}: it holds several TurbSim inputs ({names}). Choose one with --turbsim-input.")
    if found:
        return found[0].movable()
    hub_m, width_m = deck.hub_height_m, _GRID_OVER_RADIUS * deck.elasto.number("TipRad")
    usual = InputFile(deck.main.path, (*(line.strip() for line in _USUAL.split(";")), ""))
    grid = {"HubHt": hub_m, "RefHt": hub_m, "GridWidth": width_m, "GridHeight": min(width_m, 1.98 * hub_m)}
    return usual.with_values(grid)


def shear_exponent(turbsim: InputFile) -> float:
    """TurbSim's default is 0.14 under the offshore standard, IEC 61400-3, and 0.2 under the others."""
    return turbsim.number("PLExp", default=0.14 if turbsim.words("IECstandard")[0].startswith("3") else 0.2)


def for_case(turbsim: InputFile, wind_m_s: float, seed: int, duration_s: float) -> InputFile:
    """A usable time of "ALL" makes the field periodic, so that no part of the turbine ever leaves it."""
    return turbsim.with_values(
        {"URef": wind_m_s, "RandSeed1": seed, "AnalysisTime": duration_s, "UsableTime": "ALL", "WrADFF": True}
    )


def generate(programs: Programs, turbsim: InputFile, folder: Path) -> Path:
    """Run TurbSim, and return the wind file."""
    path = folder / "wind.inp"
    turbsim.write(path)
    programs.run(programs.turbsim, path, path.with_suffix(".bts"))
    return path.with_suffix(".bts")
