"""A person's own task: a cartpole that the renderer does not show, with a crate, a goal and a memory."""

import gymnasium

gymnasium.register(
    "Own-Crate-v0",
    "isaaclab.envs:ManagerBasedRLEnv",
    disable_env_checker=True,
    kwargs={"env_cfg_entry_point": f"{__name__}:crate"},
)


def crate():
    from isaaclab import sim
    from isaaclab.assets import RigidObjectCfg
    from isaaclab.envs import mdp
    from isaaclab.managers import EventTermCfg, SceneEntityCfg
    from isaaclab.utils import configclass
    from isaaclab_tasks.core.cartpole.cartpole_manager_env_cfg import CartpoleEnvCfg

    cfg = CartpoleEnvCfg()
    solver = cfg.sim.physics.default.solver_cfg
    solver.njmax, solver.nconmax = 45, 25
    cfg.scene.robot.spawn.visible = False
    cfg.scene.crate = RigidObjectCfg(
        prim_path="{ENV_REGEX_NS}/Crate",
        init_state=RigidObjectCfg.InitialStateCfg(pos=(-1.0, 0.5, 0.3)),
        spawn=sim.CuboidCfg(
            size=(0.2, 0.2, 0.2),
            rigid_props=sim.RigidBodyPropertiesCfg(),
            mass_props=sim.MassPropertiesCfg(mass=2.0),
            collision_props=sim.CollisionPropertiesCfg(),
        ),
    )
    cfg.events.reset_crate = EventTermCfg(
        func=mdp.reset_root_state_uniform,
        mode="reset",
        params={"pose_range": {}, "velocity_range": {}, "asset_cfg": SceneEntityCfg("crate")},
    )
    ranges = mdp.UniformPoseCommandCfg.Ranges((0.1, 0.1), (-1, 1), (0.8, 0.8), (0, 0), (0, 0), (1, 1))

    @configclass
    class Commands:
        goal = mdp.UniformPoseCommandCfg(
            asset_name="robot", body_name="pole", resampling_time_range=(9, 9), ranges=ranges
        )

    cfg.commands = Commands()
    cfg.observations.policy.joint_pos_rel.history_length = 3
    return cfg
