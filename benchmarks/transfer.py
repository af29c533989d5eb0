"""A model's boxes and water on every frame of sources that it was not trained on.

python benchmarks/transfer.py BUNDLE FOLDER...
"""

import argparse
from contextlib import closing
from pathlib import Path

from masthead.engines.bundle import Bundle
from masthead.engines.model import Model
from masthead.training.data import open_sources
from masthead.training.validation import validate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    with closing(Model(Bundle.open(arguments.bundle))) as model:
        for source in open_sources(arguments.folders, simulated=0):
            examples = (entry.load() for entry in (*source.train, *source.validation))
            scores = validate(lambda example: model.detect(example.rgb, example.returns), examples, model.classes)
            print(f"{source.name}: {', '.join(f'{name} {value:.3f}' for name, value in scores.items())}")


if __name__ == "__main__":
    main()
