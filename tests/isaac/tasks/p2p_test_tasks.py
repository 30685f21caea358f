"""A person's own tasks, all on a cartpole that the renderer does not show."""

import gymnasium

for name in ("crate", "lift"):
    gymnasium.register(
        f"Own-{name.title()}-v0",
        "isaaclab.envs:ManagerBasedRLEnv",
        disable_env_checker=True,
        kwargs={"env_cfg_entry_point": f"{__name__}:{name}"},
    )


def crate():
    """With a crate, a goal and a memory."""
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


def after(env, env_ids, old, value, steps):
    return value if env.common_step_counter > steps else old


def lift():
    """The crate under the lift tasks' own curriculum of gravity, and two more that go by steps."""
    import torch
    from isaaclab.envs import mdp
    from isaaclab.managers import CurriculumTermCfg, ManagerTermBase, RewardTermCfg
    from isaaclab.utils import configclass
    from isaaclab_tasks.core.lift import lift_env_cfg

    class Success(ManagerTermBase):
        def __init__(self, cfg, env):
            super().__init__(cfg, env)
            self.succeeded = torch.zeros(env.num_envs, dtype=torch.bool)

        def __call__(self, env):
            self.succeeded[:] = True
            return self.succeeded.float()

    theirs = lift_env_cfg.CurriculumCfg()
    wider = {"modify_fn": after, "modify_params": {"value": (0.7, 0.7), "steps": 50_000}}

    @configclass
    class Curriculum:
        adr = theirs.adr
        gravity = theirs.gravity_adr
        reach = CurriculumTermCfg(mdp.modify_term_cfg, {"address": "commands.goal.ranges.pos_x", **wider})
        pay = CurriculumTermCfg(
            mdp.modify_reward_weight, {"term_name": "success", "weight": 3.0, "num_steps": 4500}
        )

    cfg = crate()
    cfg.curriculum, cfg.rewards.success = Curriculum(), RewardTermCfg(func=Success, weight=1.0)
    cfg.events.variable_gravity = lift_env_cfg.EventCfg().variable_gravity
    return cfg
