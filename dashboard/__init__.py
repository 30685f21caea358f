"""The web app behind `p2p serve`: pages, a JSON API and server-sent events over the store."""
