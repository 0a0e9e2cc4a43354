"""Fill the Hugging Face cache with the models that a configuration names. The `offline` image is built with it."""

import sys
from pathlib import Path

from monitor.config import load_config
from monitor.scorers.local.download import download_models
from monitor.scorers.local.worker import SMALL_EMBEDDER

if __name__ == "__main__":
    config = load_config(Path(sys.argv[1]))
    print(*download_models(config.sas, config.local_judge, [SMALL_EMBEDDER]), sep="\n")
