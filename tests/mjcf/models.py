"""A small quadruped, laid out as people's models are: a scene, an include, a mesh folder and a keyframe."""

import numpy as np

LEG = """
<body name="{name}_thigh" pos="{x} {y} 0">
  <joint name="{name}_hip" range="-1 2"/>
  <geom fromto="0 0 0 0 0 -0.15"/>
  <body name="{name}_shin" pos="0 0 -0.15">
    <joint name="{name}_knee" range="-2.5 0"/>
    <geom fromto="0 0 0 0 0 -0.13"/>
    <geom name="{name}" type="sphere" size="0.025" pos="0 0 -0.15"/>
  </body>
</body>"""
DOG = """<mujoco>
<compiler angle="radian" meshdir="meshes"/>
<option timestep="0.002"/>
<default><geom type="capsule" size="0.012"/><joint axis="0 1 0" damping="1" armature="0.01"/></default>
<asset><mesh file="shell.obj"/></asset>
<worldbody><body name="trunk" pos="0 0 0.6" quat="{quat}">
  <freejoint/>
  <geom type="box" size="0.2 0.07 0.04"/>
  <geom type="mesh" mesh="shell" contype="0" conaffinity="0"/>
  {legs}
</body></worldbody>
<actuator>{actuators}</actuator>
<keyframe>
  <key name="lying" qpos="0 0 0.05 0 1 0 0 0 0 0 0 0 0 0 0"/>
  <key name="home" qpos="0 0 0.5 {quat} 0.6 -1.2 0.6 -1.2 0.6 -1.2 0.6 -1.2"/>
</keyframe>
</mujoco>"""
SHELL = "v .2 0 .04\nv -.2 .07 .04\nv -.2 -.07 .04\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n"
SERVO = '<position name="{joint}" joint="{joint}" kp="60" inheritrange="1"/>'
MOTOR = '<motor joint="{joint}" ctrlrange="-12 12"/>'
FEET = {"FL": (0.17, 0.1), "FR": (0.17, -0.1), "RL": (-0.17, 0.1), "RR": (-0.17, -0.1)}


def write_dog(folder, heading=0.0, floor=None, actuator=SERVO, toml=None):
    """Returns the scene's path."""
    folder = folder / "dog"
    (folder / "meshes").mkdir(parents=True)
    (folder / "meshes" / "shell.obj").write_text(SHELL)
    joints = [f"{name}_{joint}" for name in FEET for joint in ("hip", "knee")]
    dog = DOG.format(
        quat=f"{np.cos(heading / 2)} 0 0 {np.sin(heading / 2)}",
        legs="".join(LEG.format(name=name, x=x, y=y) for name, (x, y) in FEET.items()),
        actuators="".join(actuator.format(joint=joint) for joint in joints),
    )
    (folder / "dog.xml").write_text(dog)
    plane = "" if floor is None else f'<geom type="plane" size="0 0 1" pos="0 0 {floor}"/>'
    (folder / "scene.xml").write_text(
        f'<mujoco><include file="dog.xml"/><worldbody>{plane}</worldbody></mujoco>'
    )
    if toml is not None:
        (folder / "scene.toml").write_bytes(toml if isinstance(toml, bytes) else toml.encode())
    return folder / "scene.xml"


JOYSTICK = """
from p2p.reward_templates import terms

COMMANDS = {"base_velocity": [(-1, 1), (-0.5, 0.5), (-1, 1)]}
EPISODE_SECONDS = 1.0
STAGES = [{"name": "settle", "until": lambda s, p, mem: s.joint_vel.abs().mean(1) < 1.0}, {"name": "go"}]


def reward(s, p, mem):
    error = terms.velocity(s) - s.command("base_velocity")
    return {"tracking": terms.near(error.norm(dim=1), 0, 0.5), "power": -0.001 * terms.power(s)}


def observe(s, p, mem):
    mem["heading"] = mem.get("heading") + s.base_ang_vel[:, 2] * s.dt
    return {"command": s.command("base_velocity"), "clock": terms.clock(s, 0.5), "heading": mem["heading"]}
"""

STILT = """<body name="{name}_leg" pos="{x} {y} 0">
  <joint name="{name}_hip" axis="0 1 0" range="-60 60" damping="1" armature="0.02"/>
  <geom type="capsule" size="0.012" fromto="0 0 0 0 0 -0.2"/>
  <body name="{name}_foot" pos="0 0 -0.25"><geom size="0.02" mass="0"/></body>
</body>"""
STANDING = 0.27


def write_model(folder, text, toml=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "bot.xml").write_text(f"<mujoco>{text}</mujoco>")
    if toml is not None:
        (folder / "bot.toml").write_text(toml)
    return folder / "bot.xml"


def write_stool(folder, scenery, z, more="", toml=None, pose=""):
    """Four straight legs on servos, whose feet have no mass. Its trunk is drawn at height `z`."""
    legs = "".join(STILT.format(name=name, x=x, y=y) for name, (x, y) in FEET.items())
    servos = "".join(f'<position joint="{name}_hip" kp="40"/>' for name in FEET)
    text = f"""<worldbody>{scenery}<body name="trunk" pos="0 0 {z}" {pose}>
      <freejoint/><geom type="box" size="0.2 0.07 0.03" mass="4"/>{legs}
    </body></worldbody><actuator>{servos}</actuator>{more}"""
    return write_model(folder, text, toml)
