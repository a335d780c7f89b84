"""`vivjax train`: run the experiment that a config names."""

from ml_collections import ConfigDict

from vivjax.errors import InputError
from vivjax.jobs.ablations.study import run_ablations
from vivjax.jobs.finish import Run
from vivjax.jobs.harmonic_cleaner import train_cleaner
from vivjax.jobs.modal_gnn import train_estimator
from vivjax.jobs.riser.vae_studies import train_vae
from vivjax.jobs.riser.vivformer_studies import train_vivformer
from vivjax.jobs.tachometer import train_tachometer
from vivjax.jobs.validation.run import validate
from vivjax.training.config import load_config

EXPERIMENTS = {
    "modal_gnn": train_estimator,
    "harmonic_cleaner": train_cleaner,
    "tachometer": train_tachometer,
    "vae": train_vae,
    "vivformer": train_vivformer,
    "ablations": run_ablations,
    "validation": validate,
}


def train(config: ConfigDict | str, *, progress_bar: bool = True) -> Run:
    """Run a config, or "NAME_OR_FILE[:VARIANT]". Called again after an interruption, it resumes."""
    values = (load_config(config) if isinstance(config, str) else config).to_dict()
    if values.get("experiment") not in EXPERIMENTS:
        raise InputError(
            f"The config's experiment is {values.get('experiment')!r}. Use one of: {', '.join(EXPERIMENTS)}."
        )
    return EXPERIMENTS[values["experiment"]](values, progress_bar)
