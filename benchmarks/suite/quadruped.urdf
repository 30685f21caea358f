<?xml version="1.0"?>
<!-- A 7 kg quadruped with three joints to a leg. -->
<robot name="quadruped">
  <link name="trunk">
    <inertial><origin xyz="0 0 0"/><mass value="4"/><inertia ixx="0.011" iyy="0.055" izz="0.062" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.4 0.16 0.08"/></geometry></collision>
  </link>

  <joint name="FL_hip_joint" type="revolute">
    <parent link="trunk"/><child link="FL_hip"/><origin xyz="0.17 0.11 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="15" velocity="20"/>
  </joint>
  <link name="FL_hip">
    <inertial><origin xyz="0 0 0"/><mass value="0.25"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.025"/></geometry></collision>
  </link>
  <joint name="FL_thigh_joint" type="revolute">
    <parent link="FL_hip"/><child link="FL_thigh"/><origin xyz="0 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-1" upper="2" effort="15" velocity="20"/>
  </joint>
  <link name="FL_thigh">
    <inertial><origin xyz="0 0 -0.08"/><mass value="0.35"/><inertia ixx="0.00087" iyy="0.00087" izz="5.2e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.015" length="0.12"/></geometry></collision>
  </link>
  <joint name="FL_knee_joint" type="revolute">
    <parent link="FL_thigh"/><child link="FL_shin"/><origin xyz="0 0 -0.17"/><axis xyz="0 1 0"/>
    <limit lower="-2.5" upper="-0.3" effort="15" velocity="20"/>
  </joint>
  <link name="FL_shin">
    <inertial><origin xyz="0 0 -0.09"/><mass value="0.15"/><inertia ixx="0.00037" iyy="0.00037" izz="1e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.01" length="0.12"/></geometry></collision>
    <collision><origin xyz="0 0 -0.17"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>

  <joint name="FR_hip_joint" type="revolute">
    <parent link="trunk"/><child link="FR_hip"/><origin xyz="0.17 -0.11 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="15" velocity="20"/>
  </joint>
  <link name="FR_hip">
    <inertial><origin xyz="0 0 0"/><mass value="0.25"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.025"/></geometry></collision>
  </link>
  <joint name="FR_thigh_joint" type="revolute">
    <parent link="FR_hip"/><child link="FR_thigh"/><origin xyz="0 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-1" upper="2" effort="15" velocity="20"/>
  </joint>
  <link name="FR_thigh">
    <inertial><origin xyz="0 0 -0.08"/><mass value="0.35"/><inertia ixx="0.00087" iyy="0.00087" izz="5.2e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.015" length="0.12"/></geometry></collision>
  </link>
  <joint name="FR_knee_joint" type="revolute">
    <parent link="FR_thigh"/><child link="FR_shin"/><origin xyz="0 0 -0.17"/><axis xyz="0 1 0"/>
    <limit lower="-2.5" upper="-0.3" effort="15" velocity="20"/>
  </joint>
  <link name="FR_shin">
    <inertial><origin xyz="0 0 -0.09"/><mass value="0.15"/><inertia ixx="0.00037" iyy="0.00037" izz="1e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.01" length="0.12"/></geometry></collision>
    <collision><origin xyz="0 0 -0.17"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>

  <joint name="RL_hip_joint" type="revolute">
    <parent link="trunk"/><child link="RL_hip"/><origin xyz="-0.17 0.11 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="15" velocity="20"/>
  </joint>
  <link name="RL_hip">
    <inertial><origin xyz="0 0 0"/><mass value="0.25"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.025"/></geometry></collision>
  </link>
  <joint name="RL_thigh_joint" type="revolute">
    <parent link="RL_hip"/><child link="RL_thigh"/><origin xyz="0 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-1" upper="2" effort="15" velocity="20"/>
  </joint>
  <link name="RL_thigh">
    <inertial><origin xyz="0 0 -0.08"/><mass value="0.35"/><inertia ixx="0.00087" iyy="0.00087" izz="5.2e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.015" length="0.12"/></geometry></collision>
  </link>
  <joint name="RL_knee_joint" type="revolute">
    <parent link="RL_thigh"/><child link="RL_shin"/><origin xyz="0 0 -0.17"/><axis xyz="0 1 0"/>
    <limit lower="-2.5" upper="-0.3" effort="15" velocity="20"/>
  </joint>
  <link name="RL_shin">
    <inertial><origin xyz="0 0 -0.09"/><mass value="0.15"/><inertia ixx="0.00037" iyy="0.00037" izz="1e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.01" length="0.12"/></geometry></collision>
    <collision><origin xyz="0 0 -0.17"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>

  <joint name="RR_hip_joint" type="revolute">
    <parent link="trunk"/><child link="RR_hip"/><origin xyz="-0.17 -0.11 0"/><axis xyz="1 0 0"/>
    <limit lower="-0.7" upper="0.7" effort="15" velocity="20"/>
  </joint>
  <link name="RR_hip">
    <inertial><origin xyz="0 0 0"/><mass value="0.25"/><inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.025"/></geometry></collision>
  </link>
  <joint name="RR_thigh_joint" type="revolute">
    <parent link="RR_hip"/><child link="RR_thigh"/><origin xyz="0 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-1" upper="2" effort="15" velocity="20"/>
  </joint>
  <link name="RR_thigh">
    <inertial><origin xyz="0 0 -0.08"/><mass value="0.35"/><inertia ixx="0.00087" iyy="0.00087" izz="5.2e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.015" length="0.12"/></geometry></collision>
  </link>
  <joint name="RR_knee_joint" type="revolute">
    <parent link="RR_thigh"/><child link="RR_shin"/><origin xyz="0 0 -0.17"/><axis xyz="0 1 0"/>
    <limit lower="-2.5" upper="-0.3" effort="15" velocity="20"/>
  </joint>
  <link name="RR_shin">
    <inertial><origin xyz="0 0 -0.09"/><mass value="0.15"/><inertia ixx="0.00037" iyy="0.00037" izz="1e-05" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.01" length="0.12"/></geometry></collision>
    <collision><origin xyz="0 0 -0.17"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>
</robot>
