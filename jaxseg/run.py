"""`python -m jaxseg.run` is `jaxseg train`."""

import sys

from jaxseg.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
