"""Band scoring on one mode, drawn in the frequency domain from the textbook transfer function."""

import numpy as np
import pytest

from vivjax.modal import bands, readout
from vivjax.modal.batching import run_batched
from vivjax.modal.metrics import mac
from vivjax.modal.scoring import Task, fit_bands
from vivjax.modal.spectrum import transform

SAMPLES, FS, CYCLES, ZETA, DRAWS = 12_000, 20.0, 1200.0, 0.01, 60
SHAPE = np.array([0.3, -0.6, 1.0])
FREQUENCY_LIMIT = CYCLES * np.sqrt(ZETA / (2 * np.pi * CYCLES))
LOG_DAMPING_LIMIT = 1 / np.sqrt(2 * np.pi * ZETA * CYCLES)


def problem(rng):
    """The mode stands 40 dB over the noise. The start is a half-width off, with twice the damping."""
    ratio = np.fft.rfftfreq(4 * SAMPLES) * SAMPLES / CYCLES  # Longer than the window, so that the window leaks.
    response = np.fft.irfft(np.fft.rfft(rng.normal(size=4 * SAMPLES)) * 2 * ZETA / (1 - ratio**2 + 2j * ZETA * ratio))
    samples = 100 * response[:SAMPLES, None] * SHAPE + rng.normal(size=(SAMPLES, 3))
    spectrum = transform(samples, FS, quantity="displacement")
    cluster = [bands.Guess(CYCLES * (1 + ZETA), 2 * ZETA, SHAPE + 0.1, 1000.0, 1.0)]
    return spectrum, bands.project(spectrum, cluster, *bands.limits(spectrum, cluster, []))


def task(projection):
    return Task(projection.band, projection.start, np.array([1, 0], np.float32), np.float32(np.inf))


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    spectra, projections = zip(*(problem(rng) for _ in range(DRAWS)), strict=True)
    return list(zip(spectra, projections, run_batched(fit_bands, list(map(task, projections))), strict=True))


def test_errors_are_unbiased_and_near_the_cramer_rao_limit(fitted):
    frequency = np.array([fit.modes.frequency[0] - CYCLES for *_, fit in fitted]) / FREQUENCY_LIMIT
    damping = np.log([fit.modes.damping_ratio[0] / ZETA for *_, fit in fitted]) / LOG_DAMPING_LIMIT
    for error in frequency, damping:
        # Over 60 draws the mean scatters by 0.13 and the deviation by 0.09. Allow three times that, and 15% for the
        # noise, the taper and the unknown load slope, which the limit leaves out.
        assert abs(error.mean()) < 0.45
        assert 0.73 < error.std() < 1.45


def test_standard_deviations_are_a_little_over_the_limit(fitted):
    stated = np.median([readout.standard_deviations(*each[1:]) for each in fitted], axis=0)[:, 0]
    ratios = stated / [FREQUENCY_LIMIT, ZETA * LOG_DAMPING_LIMIT]
    assert ((ratios > 0.95) & (ratios < 1.3)).all(), ratios  # Well under 1 would mean a leak or a prior.


def test_shapes_are_recovered_and_the_residual_is_white(fitted):
    shapes = [readout.full_shapes(*each, np.array([0]))[0] * each[0].unit for each in fitted]
    assert mac(np.array(shapes), SHAPE[None]).min() > 0.999
    # The fit takes about 15 of 256 degrees of freedom, and the taper adds a few percent.
    assert np.mean([fit.dispersion for *_, fit in fitted]) == pytest.approx(1, abs=0.1)


def test_a_band_of_nan_is_flagged_and_spares_its_batch(fitted):
    _, projection, alone = fitted[0]
    good = task(projection)
    bad = good._replace(band=good.band._replace(csd=good.band.csd * np.nan))
    failed, beside = run_batched(fit_bands, [bad, good])
    assert failed.cost == np.inf
    np.testing.assert_allclose(beside.modes.frequency, alone.modes.frequency, rtol=1e-6)
