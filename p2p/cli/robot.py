"""`p2p robot`."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from p2p.cli.options import SessionId


def robot(
    session_id: SessionId,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=0, max=65535, help="UDP. 0 takes any free one.", show_default="7600")
    ] = None,
) -> None:
    """Run a deployable session's robot in MuJoCo, as a test robot for the dashboard's console."""
    from p2p.console.mujoco_robot import MujocoRobot
    from p2p.console.robot_protocol import PORT
    from p2p.console.robot_server import RobotServer
    from p2p.store.database import Store
    from p2p.store.session import Session

    def report(time: float, mode: str, reason: str) -> None:
        print(f"{time:.3f} s: {mode}. {reason}".strip(), flush=True)

    with Store() as store:
        env = Session(store, store.find(session_id)).env
    server = RobotServer(MujocoRobot(env), host, PORT if port is None else port, report)
    print("Robot: {}:{}".format(*server.socket.getsockname()), flush=True)
    print("It is limp. Give that address on the session's Rollout page.", flush=True)
    with suppress(KeyboardInterrupt):
        server.run()
