"""A person who walks and holds the left arm out, written as BVH in the ways that different tools do."""

import numpy as np
from scipy.spatial.transform import Rotation

FPS, STRIDE_SECONDS, SPEED = 30, 1.0, 1.0


def swing(forward, left=0.0):
    """Of a bone that hangs down. Forward is x and up is z."""
    return Rotation.from_euler("xy", np.column_stack([left + 0 * forward, -forward]))


def bones(seconds, twists, fingers, sides):
    """Each joint's parent, its offset as the person stands, and how it is turned in the world."""
    phase = 2 * np.pi * np.arange(round(seconds * FPS) + 1) / FPS / STRIDE_SECONDS
    still = swing(0 * phase)
    tree = {"hips": (None, (0, 0, 0), still), "spine": ("hips", (0, 0, 0.2), still)}
    tree |= {"chest": ("spine", (0, 0, 0.25), still), "head": ("chest", (0, 0, 0.15), still)}
    tree["crown"] = ("head", (0, 0, 0.15), still)
    for side in sides:
        wave = side * np.sin(phase)
        thigh = swing(0.1 + 0.35 * wave)
        shin = swing(0.35 * wave - 0.9 * np.maximum(side * np.cos(phase), 0) ** 2)
        upper, fore = (swing(bend - 0.3 * wave, 1.2 * (side > 0)) for bend in (0.0, 0.6))
        leg = [("hip", (0, 0.1 * side, -0.05), thigh), *[("twist", (0, 0, -0.21), thigh)] * twists]
        leg += [("knee", (0, 0, -0.42 / (1 + twists)), shin), ("ankle", (0, 0, -0.42), still)]
        leg += [("ball", (0.13, 0, -0.06), still), ("toe", (0.05, 0, 0), still)]
        arm = [("collar", (0, 0.02 * side, 0.03), still), ("shoulder", (0, 0.18 * side, 0), upper)]
        arm += [("elbow", (0, 0, -0.29), fore), *[("roll", (0, 0, -0.125), fore)] * twists]
        arm += [("wrist", (0, 0, -0.25 / (1 + twists)), fore * swing(0.2 * wave))]
        arm += [(f"finger {i}", (0, 0, -0.045), arm[-1][2]) for i in range(fingers)]
        for parent, limb in (("hips", leg), ("chest", arm)):
            for name, offset, turn in limb:
                tree[f"{name} {side}"], parent = (parent, offset, turn), f"{name} {side}"
    return tree


def bvh(
    seconds=2.0,
    order="ZXY",
    unit=100.0,
    z_up=False,
    heading=0.0,
    twists=0,
    fingers=1,
    sides=(1, -1),
    positions=False,
    crooked=False,
    posed=False,
):
    """`crooked`: its rest pose is no human pose. `posed`: it begins with that pose."""
    tree, rng = bones(seconds, twists, fingers, sides), np.random.default_rng(0)
    world = Rotation.from_euler("z", heading)
    world = world if z_up else Rotation.from_matrix([[0, 1, 0], [0, 0, 1], [1, 0, 0]]) * world
    rest = {name: Rotation.random(rng=rng) if crooked else Rotation.identity() for name in tree}
    lines, columns = ["HIERARCHY"], []
    count = len(tree["hips"][2])
    path = np.column_stack([SPEED * np.arange(count) / FPS, np.zeros(count), np.full(count, 0.95)])

    def write(name):
        parent, offset, turn = tree[name]
        children = [child for child in tree if tree[child][0] == name]
        offset = unit * (rest[parent].inv().apply(offset) if parent else np.zeros(3))
        title = f"{'JOINT' if parent else 'ROOT'} bone {len(lines)}" if children else "End Site"
        lines.extend([title, "{", "OFFSET {:.5f} {:.5f} {:.5f}".format(*offset)])
        if children:
            above = tree[parent][2] * rest[parent] if parent else world.inv()
            channels = [f"{axis}position" for axis in "XYZ"] * (positions or not parent)
            if channels:
                columns.append(np.tile(offset, (count, 1)) if parent else unit * world.apply(path))
            angles = (above.inv() * turn * rest[name]).as_euler(order, degrees=True, suppress_warnings=True)
            columns.append(angles * (np.arange(count) >= posed)[:, None])
            channels += [f"{axis}rotation" for axis in order]
            lines.append(f"CHANNELS {len(channels)} {' '.join(channels)}")
        for child in children:
            write(child)
        lines.append("}")

    write("hips")
    lines += ["MOTION", f"Frames: {count}", f"Frame Time: {1 / FPS:.7f}"]
    return "\n".join([*lines, *(" ".join(f"{v:.4f}" for v in row) for row in np.hstack(columns))]) + "\n"
