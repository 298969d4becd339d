import sys

from kiln.stand_in import main

sys.exit(main())
