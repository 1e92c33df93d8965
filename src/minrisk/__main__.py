"""`python -m minrisk` is the `minrisk` command."""

import sys

from minrisk.cli import main

sys.exit(main())
