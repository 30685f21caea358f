<!-- A six-joint arm with a parallel gripper, a cube, a target left at the origin, a drawer and a door. -->
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <default>
    <joint armature="0.05" damping="2" range="-2.8 2.8"/>
    <geom solref="0.01 1"/>
    <position kp="400" kv="15" inheritrange="1" forcerange="-60 60"/>
    <default class="link"><geom type="capsule" size="0.025" contype="0" conaffinity="0" density="500"/></default>
    <default class="finger">
      <joint type="slide" range="0 0.04" damping="5"/>
      <geom type="box" size="0.01 0.005 0.025" pos="0 0.005 -0.025"/>
    </default>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body name="base">
      <geom class="link" fromto="0 0 0.03 0 0 0.1"/>
      <body name="shoulder" pos="0 0 0.1">
        <joint name="pan" axis="0 0 1"/>
        <geom class="link" fromto="0 0 0 0 0 0.1"/>
        <body name="upper_arm" pos="0 0 0.1">
          <joint name="lift" axis="0 1 0"/>
          <geom class="link" fromto="0 0 0 0.1 0 0.28"/>
          <body name="forearm" pos="0.1 0 0.28">
            <joint name="elbow" axis="0 1 0"/>
            <geom class="link" fromto="0 0 0 0.28 0 -0.1"/>
            <body name="wrist" pos="0.28 0 -0.1">
              <joint name="pitch" axis="0 1 0"/>
              <joint name="roll" axis="1 0 0"/>
              <geom class="link" fromto="0 0 0 0 0 -0.04"/>
              <body name="hand" pos="0 0 -0.07">
                <joint name="twist" axis="0 0 1"/>
                <geom type="box" size="0.02 0.05 0.015"/>
                <body name="left_finger" pos="0 0 -0.016" childclass="finger"><joint name="left" axis="0 1 0"/><geom/></body>
                <body name="right_finger" pos="0 0 -0.016" quat="0 0 0 1" childclass="finger"><joint name="right" axis="0 1 0"/><geom/></body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="cube" pos="0.38 0 0.02">
      <freejoint/>
      <geom type="box" size="0.02 0.02 0.02" rgba="0 0.7 0 1"/>
    </body>
    <body name="target" mocap="true">
      <geom type="box" size="0.02 0.02 0.02" rgba="1 0 0 0.3" contype="0" conaffinity="0"/>
    </body>
    <body name="cabinet" pos="0.3 0.42 0.08">
      <geom type="box" size="0.1 0.08 0.03" pos="0 0 -0.05"/>
      <body name="drawer" pos="0 0 0.03">
        <joint name="rail" type="slide" axis="0 -1 0" range="0 0.22"/>
        <geom type="box" size="0.08 0.07 0.02"/>
        <geom name="drawer_handle" type="box" size="0.03 0.01 0.01" pos="0 -0.12 0"/>
      </body>
    </body>
    <body name="door" pos="0.2 -0.35 0.1">
      <joint name="hinge" axis="0 0 1" range="0 1" damping="0.1" armature="0.002"/>
      <geom type="box" size="0.08 0.005 0.05" pos="0.08 0 0"/>
      <geom name="door_knob" type="box" size="0.012 0.012 0.02" pos="0.15 0 0.07"/>
    </body>
  </worldbody>
  <equality><joint joint1="left" joint2="right" solref="0.01 1"/></equality>
  <contact><exclude body1="left_finger" body2="right_finger"/><exclude body1="cabinet" body2="drawer"/></contact>
  <actuator>
    <position joint="pan"/><position joint="lift"/><position joint="elbow"/>
    <position joint="pitch"/><position joint="roll"/><position joint="twist"/>
    <position name="grip" joint="left" kp="400" kv="5"/>
  </actuator>
  <keyframe><key name="home" qpos="0 0 0 0 0 0 0.04 0.04 0.38 0 0.02 1 0 0 0 0 0"/></keyframe>
</mujoco>
