"""Made-up apps, as lists of permissions."""

import json

import numpy as np

PERMISSIONS = [
    f"android.permission.{name}"
    for name in ("CAMERA", "INTERNET", "READ_CONTACTS", "READ_SMS", "SEND_SMS", "VIBRATE")
]
HABITS = {"benign": [0.7, 0.9, 0.1, 0.05, 0.02, 0.8], "spyware": [0.2, 0.9, 0.9, 0.9, 0.8, 0.1]}


def apps(count, seed=0):
    random = np.random.default_rng(seed)
    return [
        {
            "package": f"org.example.app{seed}_{number}",
            "permissions": np.array(PERMISSIONS)[random.random(6) < HABITS[label]].tolist(),
            "label": label,
        }
        for number, label in zip(range(count), [*HABITS] * count, strict=False)
    ]


def json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)
