from p2p.exports.lerobot.dataset import export_dataset

__all__ = ["export_dataset"]
