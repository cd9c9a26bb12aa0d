"""Turn the errors that a user can act on into one line and an exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from multimix.base.errors import DataError, FitError

PREFIX = "multimix: error: "


@contextmanager
def reporting_failures() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader of our output, such as `head`, has had enough
        sys.stdout = None
    except (DataError, FitError, OSError) as error:
        sys.exit(f"{PREFIX}{error}")
    except MemoryError:
        sys.exit(f"{PREFIX}There is not enough memory for this table.")
    except KeyboardInterrupt:
        sys.exit(130)
