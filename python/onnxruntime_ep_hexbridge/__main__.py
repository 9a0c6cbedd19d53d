import sys

from onnxruntime_ep_hexbridge.cli import main

sys.exit(main())
