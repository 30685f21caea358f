"""The one place where p2p talks to a language or vision model. Start at `client`; `agents` holds its users.

`settings`, `content` and `errors` are quick to import. `client` and the modules behind it load pydantic-ai
and the providers' SDKs, which takes seconds: import it only once a model is needed.
"""
