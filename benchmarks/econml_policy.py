"""Fits EconML's DRPolicyTree, with its defaults, to each file of arrays. Runs in the peer's environment."""

import json
import sys
import time
import warnings

import numpy as np
from econml.policy import DRPolicyTree

warnings.simplefilter("ignore")
for line in sys.stdin:
    arrays = np.load(line.strip())
    start = time.perf_counter(), time.process_time()
    tree = DRPolicyTree(random_state=0).fit(arrays["reward"], arrays["action"], X=arrays["x"])
    seconds = time.perf_counter() - start[0], time.process_time() - start[1]
    print(json.dumps([seconds, tree.predict(arrays["x"]).tolist()]), flush=True)
