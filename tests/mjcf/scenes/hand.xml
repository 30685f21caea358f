<!-- Three fingers round a palm that is held out, with a cube lying on it. -->
<mujoco>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" range="-60 60" armature="0.001" damping="0.02"/>
    <geom type="capsule" size="0.008"/>
    <position kp="1" inheritrange="1"/>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body name="palm" pos="0 0 0.2">
      <geom type="cylinder" size="0.04 0.005"/>
      <body name="thumb_base" pos="0.05 0 0" euler="0 0 0">
        <joint name="thumb_swing" axis="0 0 1"/><joint name="thumb_knuckle"/><geom fromto="0 0 0 0.02 0 0.025"/>
        <body name="thumb_tip" pos="0.02 0 0.025"><joint name="thumb_joint"/><geom fromto="0 0 0 -0.015 0 0.025"/></body>
      </body>
      <body name="index_base" pos="-0.025 0.043 0" euler="0 0 120">
        <joint name="index_swing" axis="0 0 1"/><joint name="index_knuckle"/><geom fromto="0 0 0 0.02 0 0.025"/>
        <body name="index_tip" pos="0.02 0 0.025"><joint name="index_joint"/><geom fromto="0 0 0 -0.015 0 0.025"/></body>
      </body>
      <body name="middle_base" pos="-0.025 -0.043 0" euler="0 0 240">
        <joint name="middle_swing" axis="0 0 1"/><joint name="middle_knuckle"/><geom fromto="0 0 0 0.02 0 0.025"/>
        <body name="middle_tip" pos="0.02 0 0.025"><joint name="middle_joint"/><geom fromto="0 0 0 -0.015 0 0.025"/></body>
      </body>
    </body>
    <body name="cube" pos="0 0 0.23"><freejoint/><geom type="box" size="0.025 0.025 0.025"/></body>
  </worldbody>
  <actuator>
    <position joint="thumb_swing"/><position joint="thumb_knuckle"/><position joint="thumb_joint"/>
    <position joint="index_swing"/><position joint="index_knuckle"/><position joint="index_joint"/>
    <position joint="middle_swing"/><position joint="middle_knuckle"/><position joint="middle_joint"/>
  </actuator>
</mujoco>
