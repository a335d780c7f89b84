"""Five-way validation: python -m experiments.validation [--config=validation:smoke] [--config.data.path=RECORDS]"""

import sys

from vivjax.cli import main

if __name__ == "__main__":
    named = any(word.partition("=")[0] == "--config" for word in sys.argv)
    sys.exit(main(["train", *([] if named else ["--config=validation"]), *sys.argv[1:]]))
