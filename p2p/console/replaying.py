from p2p.console.saved_episodes import critic_values, timeline

__all__ = ["critic_values", "timeline"]
