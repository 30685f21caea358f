"""An env of a task, with a camera on Isaac Lab's Newton renderer, which needs no GPU and no display."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import newton
import numpy as np
import torch

from p2p.envs.errors import EnvError
from p2p.envs.isaac import curricula, loader
from p2p.envs.isaac.loader import obstacle
from p2p.envs.shot import FIELD_OF_VIEW, SKY, Shot

CAMERA = LABEL = "p2p_camera"
FOCAL_LENGTH, FARTHEST = 24.0, 200.0


@dataclass(frozen=True)
class Picture:
    rgb: np.ndarray
    depth: np.ndarray
    """Along the camera's axis, in m."""
    robot: np.ndarray
    """Whether each pixel shows the robot."""


class CameraScene:
    """It has an env for each of `variants`. See `anatomy.variants`."""

    def __init__(
        self, id: str, kwargs: Mapping[str, Any], shot: Shot, variants: Sequence[int] = (0,)
    ) -> None:
        from isaaclab_newton.physics import NewtonBackendCfg

        cfg, _ = loader.configure(id, kwargs)
        if problem := obstacle(cfg):
            raise EnvError(f"{id} {problem}.")
        curricula.require_known_end(id, cfg)
        cfg.sim.device, cfg.scene.num_envs, cfg.seed = "cpu", len(variants), 0
        cfg.scene.clone_cfg.clone_strategy = lambda weights, count: np.array(variants)
        self.variants = list(variants)
        loader.drop_body_randomisers(cfg)
        robot = _robot(cfg)
        if robot.spawn:
            robot.spawn.semantic_tags = [("class", LABEL)]
        setattr(cfg.scene, CAMERA, _camera(*shot.size))
        self.open = True
        self.env = env = loader.build(id, cfg, lambda: setattr(self, "open", False))
        env.reset()
        leaf = robot.prim_path.rpartition("/")[2]
        self.robot = next(
            n for n, a in env.scene.articulations.items() if a.cfg.prim_path.endswith(f"/{leaf}")
        )
        backend = env.sim.get_or_create_backend(NewtonBackendCfg(physics_cfg=cfg.sim.physics, device="cpu"))
        if shot.solids:
            shown = newton.ShapeFlags.VISIBLE | newton.ShapeFlags.COLLIDE_SHAPES
            backend.model.bvh_build_shapes(backend.state_0, shape_flags=shown)

    def capture(self, eye: np.ndarray, target: np.ndarray, row: int = 0) -> Picture:
        """Both are in Isaac Lab's world. `row` is the env to show."""
        camera = self.env.scene[CAMERA]
        ends = torch.tensor(np.array([[eye], [target]]), dtype=torch.float32)
        camera.set_world_poses_from_view(*ends.repeat(1, len(self.variants), 1))
        camera.update(self.env.step_dt, force_recompute=True)
        images = {name: image.torch[row].numpy() for name, image in camera.data.output.items()}
        labels = camera.data.info["semantic_segmentation"]["idToLabels"]
        ours = [id for id, label in labels.items() if LABEL in label.get("class", "")]
        robot = np.isin(images["semantic_segmentation"][..., 0], ours)
        return Picture(images["rgb"].copy(), images["distance_to_image_plane"][..., 0], robot)


def _robot(cfg: Any) -> Any:
    """The articulation that is called so, or else the first."""
    from isaaclab.assets import ArticulationCfg

    found = [node for node in loader.walk([cfg.scene, cfg]) if isinstance(node, ArticulationCfg)]
    return next((node for node in found if node.prim_path.lower().endswith("/robot")), found[0])


def _camera(width: int, height: int) -> Any:
    from isaaclab.sensors import CameraCfg
    from isaaclab.sim import PinholeCameraCfg
    from isaaclab_newton.renderers import NewtonWarpRendererCfg

    aperture = 2 * FOCAL_LENGTH * math.tan(math.radians(FIELD_OF_VIEW / 2)) * width / height
    return CameraCfg(
        prim_path=f"{{ENV_REGEX_NS}}/{CAMERA}",
        width=width,
        height=height,
        data_types=["rgb", "distance_to_image_plane", "semantic_segmentation"],
        background_color=SKY,
        spawn=PinholeCameraCfg(
            focal_length=FOCAL_LENGTH, horizontal_aperture=aperture, clipping_range=(0.02, FARTHEST)
        ),
        renderer_cfg=NewtonWarpRendererCfg(enable_shadows=True, colorize_semantic_segmentation=False),
    )
