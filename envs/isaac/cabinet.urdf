<?xml version="1.0"?>
<!-- A cabinet of boxes, with the names and the handle's place that Isaac Lab's drawer tasks expect. -->
<robot name="cabinet">
  <material name="carcass"><color rgba="0.55 0.42 0.3 1"/></material>
  <material name="front"><color rgba="0.8 0.68 0.5 1"/></material>
  <material name="metal"><color rgba="0.2 0.2 0.22 1"/></material>
  <link name="sektion">
    <inertial><mass value="20"/><inertia ixx="1.5" iyy="1.5" izz="1.5" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.02 0 0"/><geometry><box size="0.56 0.76 0.78"/></geometry><material name="carcass"/></visual>
    <collision><origin xyz="0.02 0 0"/><geometry><box size="0.56 0.76 0.78"/></geometry></collision>
  </link>
  <link name="drawer_top">
    <inertial><mass value="2"/><inertia ixx="0.05" iyy="0.05" izz="0.05" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.265 0 0"/><geometry><box size="0.02 0.74 0.13"/></geometry><material name="front"/></visual>
    <collision><origin xyz="0.265 0 0"/><geometry><box size="0.02 0.74 0.13"/></geometry></collision>
    <visual><origin xyz="0.03 0 -0.01"/><geometry><box size="0.45 0.68 0.08"/></geometry><material name="front"/></visual>
    <collision><origin xyz="0.03 0 -0.01"/><geometry><box size="0.45 0.68 0.08"/></geometry></collision>
  </link>
  <joint name="drawer_top_joint" type="prismatic">
    <parent link="sektion"/><child link="drawer_top"/><origin xyz="0.05 0 0.32"/>
    <axis xyz="1 0 0"/><limit lower="0" upper="0.4" effort="87" velocity="2"/>
  </joint>
  <link name="drawer_handle_top">
    <inertial><mass value="0.1"/><inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.315 0 0.01"/><geometry><box size="0.012 0.16 0.012"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0.315 0 0.01"/><geometry><box size="0.012 0.16 0.012"/></geometry></collision>
    <visual><origin xyz="0.295 0.074 0.01"/><geometry><box size="0.04 0.012 0.012"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0.295 0.074 0.01"/><geometry><box size="0.04 0.012 0.012"/></geometry></collision>
    <visual><origin xyz="0.295 -0.074 0.01"/><geometry><box size="0.04 0.012 0.012"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0.295 -0.074 0.01"/><geometry><box size="0.04 0.012 0.012"/></geometry></collision>
  </link>
  <joint name="drawer_handle_top_joint" type="fixed">
    <parent link="drawer_top"/><child link="drawer_handle_top"/><origin xyz="0 0 0"/>
  </joint>
  <link name="drawer_bottom">
    <inertial><mass value="2"/><inertia ixx="0.05" iyy="0.05" izz="0.05" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.265 0 0"/><geometry><box size="0.02 0.74 0.13"/></geometry><material name="front"/></visual>
    <collision><origin xyz="0.265 0 0"/><geometry><box size="0.02 0.74 0.13"/></geometry></collision>
    <visual><origin xyz="0.03 0 -0.01"/><geometry><box size="0.45 0.68 0.08"/></geometry><material name="front"/></visual>
    <collision><origin xyz="0.03 0 -0.01"/><geometry><box size="0.45 0.68 0.08"/></geometry></collision>
  </link>
  <joint name="drawer_bottom_joint" type="prismatic">
    <parent link="sektion"/><child link="drawer_bottom"/><origin xyz="0.05 0 0.18"/>
    <axis xyz="1 0 0"/><limit lower="0" upper="0.4" effort="87" velocity="2"/>
  </joint>
  <link name="drawer_handle_bottom">
    <inertial><mass value="0.1"/><inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0.315 0 0.01"/><geometry><box size="0.012 0.16 0.012"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0.315 0 0.01"/><geometry><box size="0.012 0.16 0.012"/></geometry></collision>
    <visual><origin xyz="0.295 0.074 0.01"/><geometry><box size="0.04 0.012 0.012"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0.295 0.074 0.01"/><geometry><box size="0.04 0.012 0.012"/></geometry></collision>
    <visual><origin xyz="0.295 -0.074 0.01"/><geometry><box size="0.04 0.012 0.012"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0.295 -0.074 0.01"/><geometry><box size="0.04 0.012 0.012"/></geometry></collision>
  </link>
  <joint name="drawer_handle_bottom_joint" type="fixed">
    <parent link="drawer_bottom"/><child link="drawer_handle_bottom"/><origin xyz="0 0 0"/>
  </joint>
  <link name="door_left_link">
    <inertial><mass value="1.5"/><inertia ixx="0.04" iyy="0.04" izz="0.04" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0.185 0"/><geometry><box size="0.02 0.36 0.48"/></geometry><material name="front"/></visual>
    <collision><origin xyz="0 0.185 0"/><geometry><box size="0.02 0.36 0.48"/></geometry></collision>
  </link>
  <joint name="door_left_joint" type="revolute">
    <parent link="sektion"/><child link="door_left_link"/><origin xyz="0.315 -0.37 -0.14"/>
    <axis xyz="0 0 1"/><limit lower="-1.57" upper="0" effort="87" velocity="2"/>
  </joint>
  <link name="door_right_link">
    <inertial><mass value="1.5"/><inertia ixx="0.04" iyy="0.04" izz="0.04" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 -0.185 0"/><geometry><box size="0.02 0.36 0.48"/></geometry><material name="front"/></visual>
    <collision><origin xyz="0 -0.185 0"/><geometry><box size="0.02 0.36 0.48"/></geometry></collision>
  </link>
  <joint name="door_right_joint" type="revolute">
    <parent link="sektion"/><child link="door_right_link"/><origin xyz="0.315 0.37 -0.14"/>
    <axis xyz="0 0 1"/><limit lower="0" upper="1.57" effort="87" velocity="2"/>
  </joint>
</robot>
