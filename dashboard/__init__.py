"""The web app behind `p2p serve`: pages, a JSON API and server-sent events over the store.

`server` puts it together from `routes`, which has a module for each feature. The other modules are shared.
"""
