"""Keep the part of a window in which the structure and its load stay the same, as a modal fit assumes."""

from dataclasses import replace

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from vivjax.records.quality import runs
from vivjax.records.windowing import Window

IDLING_RPM = 2.0
_LEAST_SHARE = 1 / 3  # Of the window. Its slowest modes then still have seven cycles.
_FRAMES = 32  # A window's, end to end. They overlap by half.
_FEWEST_SAMPLES, _MOST_SAMPLES = 1024, 16_384
# Power over its median in time. Gusts reach about 12 in one channel and 6 in the mean of all.
_BURST, _SHARED_BURST, _CALM, _DECAY = 12.0, 8.0, 3.0, 100.0
_BURST_SHARE = 0.6  # Of an octave's energy in one channel. Gusts and traffic spread theirs more evenly.
_TINY = 1e-20


def steady_part(window: Window) -> Window:
    """The window without a rotor's start or stop, an earthquake or a knock; or with a status if too little is left."""
    if window.samples is None:
        return window
    least = _LEAST_SHARE * len(window.samples)
    if window.rpm is not None and (part := _one_rotor_state(np.abs(window.rpm))):
        cause = "the rotor starts or stops"
        if part[1] - part[0] < least:
            return replace(window, samples=None, status=f"unsteady: {cause}, and no state lasts a third of the window")
        window = window.part(*part, cause)
    return _without_bursts(window, least)


def _one_rotor_state(rpm: np.ndarray) -> tuple[int, int] | None:
    """Where the rotor both turns and stands, the longest stretch of either. Damping differs between the two."""
    top = rpm.max()
    if top < 2 * IDLING_RPM or rpm.min() > 0.2 * top:
        return None
    standing, turning = runs(rpm <= 0.2 * top), runs(rpm >= 0.5 * top)
    if np.diff(standing).max() < 0.01 * len(rpm):
        return None  # A tachometer's dropout: no rotor stops and starts so quickly.
    first, stop = turning[np.diff(turning).argmax()]
    up = first + np.flatnonzero(rpm[first:stop] >= 0.9 * np.median(rpm[first:stop]))  # Past the ramps
    stretches = np.vstack([standing, [up[0] if first else 0, up[-1] + 1 if stop < len(rpm) else stop]])
    first, stop = stretches[np.diff(stretches).argmax()]
    return int(first), int(stop)


def _without_bursts(window: Window, least: float) -> Window:
    """One burst ripples the spectrum, and each ripple fits as a mode. Many bursts, as from traffic, average out."""
    assert window.samples is not None
    count = len(window.samples)
    if count < _FEWEST_SAMPLES:
        return window
    frames, hop = _frames(window.samples)
    load = _load(frames)
    bursts = load > _BURST
    struck = (load * bursts).sum(axis=1, keepdims=True) > _BURST_SHARE * load.sum(axis=1, keepdims=True)
    seeds, shared = (bursts & struck).any(axis=(0, 2)), load.mean(axis=0).max(axis=1)
    is_quake = len(load) > 1 and len(runs(mild := shared > _SHARED_BURST)) == 1
    if not (seeds.any() or is_quake):
        return window
    motion = np.median(_relative(frames.var(axis=2)), axis=0)
    if is_quake and motion[mild].max() > _CALM:  # A burst that does not move the structure is some machine's.
        seeds |= mild
    if not seeds.any():
        return window
    loud = _spread(seeds, ((load > _CALM) & struck).any(axis=(0, 2)) | (np.maximum(shared, motion) > _CALM))
    edges = np.r_[0, (np.arange(1, len(loud)) + 0.5) * hop, count].astype(int)
    calm = edges[runs(~loud)]
    cause = (
        f"a burst, such as an earthquake or a knock, near {window.offset_s + edges[seeds.argmax()] / window.fs:.0f} s"
    )
    is_free_decay = motion.argmax() == 0 and motion[0] > _DECAY  # What follows it is only the sensors' noise.
    if len(calm) and np.diff(calm).max() >= least and not is_free_decay:
        first, stop = calm[np.diff(calm).argmax()]
        return window.part(int(first), int(stop), cause)
    if not is_free_decay and (len(runs(seeds)) > 2 or not struck.any()):
        return replace(window, notes=(*window.notes, "the load comes in bursts, which can add false modes"))
    return replace(window, samples=None, status=f"a transient: {cause}, and steady vibration is needed")


def _frames(samples: np.ndarray) -> tuple[np.ndarray, int]:
    """Frames [channel, frame, time] of unit range, averaged down if they are long, and the samples between them."""
    factor = -(-len(samples) // _MOST_SAMPLES)
    series = samples.T[:, : len(samples) // factor * factor]
    series = series if factor == 1 else series.reshape(len(series), -1, factor).mean(axis=2)
    series = (series - series[:, :1]) / np.ptp(series, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    hop = series.shape[1] // (2 * _FRAMES)
    return sliding_window_view(series.astype(np.float32), 2 * hop, axis=1)[:, ::hop], hop * factor


def _load(frames: np.ndarray) -> np.ndarray:
    """Power [channel, frame, octave] over its usual value.

    Each frequency is first divided by its own usual power. Otherwise one resonance, which swells and fades under a
    steady load too, would speak for its whole octave.
    """
    changes = np.diff(frames, axis=2)  # Differences have no drift.
    changes *= np.hanning(changes.shape[2]).astype(np.float32)
    spectrum = scipy.fft.rfft(changes, scipy.fft.next_fast_len(changes.shape[2], real=True), axis=2)
    power = spectrum.real**2 + spectrum.imag**2 + _TINY
    power /= np.exp(np.log(power).mean(axis=1, keepdims=True))
    starts = [start for start in 8 * 2 ** np.arange(6) - 6 if start + 8 <= power.shape[2]]
    return _relative(np.add.reduceat(power, starts, axis=2))


def _relative(level: np.ndarray) -> np.ndarray:
    return level / (np.median(level, axis=1, keepdims=True) + _TINY)


def _spread(seeds: np.ndarray, raised: np.ndarray) -> np.ndarray:
    """The frames of the bursts, with two before each and those of the ringing after it."""
    loud = np.zeros(len(seeds), bool)
    for first, stop in runs(raised | seeds):
        if seeds[first:stop].any():
            loud[max(first + seeds[first:stop].argmax() - 2, 0) : stop] = True
    return loud
