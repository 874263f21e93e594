"""The dispatcher's one clock.

Call it as `clock.now()`, so that a test can put a clock that it advances in its place. It is the
system's monotonic clock because the watchdog, in another process, judges deadlines by that too.
"""

import time

now = time.monotonic
