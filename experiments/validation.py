"""Five-way validation: python -m experiments.validation [--config=validation:smoke] [--config.data.path=RECORDS]"""

import sys

from vivjax.cli import launch

if __name__ == "__main__":
    sys.exit(launch("validation"))
