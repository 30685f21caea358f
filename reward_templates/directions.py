"""What the words for directions and gaits mean, as the judge defines them."""

import math

DIRECTIONS = {"forward": 0.0, "left": math.pi / 2, "backward": math.pi, "right": -math.pi / 2}
FLIPS = {"backward": ("pitch", -1), "forward": ("pitch", 1), "left": ("roll", -1), "right": ("roll", 1)}
OPPOSITE = {"forward": "backward", "backward": "forward", "left": "right", "right": "left"}
TROT = ("right_feet", "back_feet")
