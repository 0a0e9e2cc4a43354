"""Fill the Hugging Face cache with the models that a configuration names. The `offline` image is built with it."""

import sys
from pathlib import Path

from monitor.config.load import load_config
from monitor.config.traffic import TrafficSettings
from monitor.scorers.local.download import download_models

if __name__ == "__main__":
    config = load_config(Path(sys.argv[1]))
    embedders = [target.traffic.embedding_model for target in config.targets] or [TrafficSettings().embedding_model]
    print(*download_models(config.sas, config.local_judge, embedders), sep="\n")
