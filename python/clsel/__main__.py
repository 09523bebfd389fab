"""The `clsel` command, which lies inside the package."""

import os
import signal
import sys

from clsel._devices import COMMAND


def main() -> None:
    # Python ignores these, and a program under `clsel exec` would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["clsel", *sys.argv[1:]])


if __name__ == "__main__":
    main()
